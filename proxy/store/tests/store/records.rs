//! The in-process store. A lifetime of zero stands for one that has run out.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use wyegate_policy::UserId;
use wyegate_store::StoreError::Full;
use wyegate_store::{Key, Nonce, Purpose, Store};

const HOUR: Duration = Duration::from_secs(3600);

fn user(name: &str) -> UserId {
    UserId::new("tenant", "issuer", name)
}

fn key(user: &UserId, token: u8) -> Key<'_> {
    Key { user, purpose: Purpose::Session, token: Nonce([token; 12]) }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn each_token_is_claimed_once_however_many_try() {
    let (store, mut rivals) = (Arc::new(Store::in_process(1000)), JoinSet::new());
    for _ in 0..8 {
        let store = store.clone();
        rivals.spawn(async move {
            let (ann, mut won) = (user("ann"), Vec::new());
            for token in 0..=u8::MAX {
                won.extend(store.claim(key(&ann, token), HOUR).await.unwrap().then_some(token));
            }
            won
        });
    }

    let mut won = rivals.join_all().await.concat();

    won.sort_unstable();
    assert_eq!(won, Vec::from_iter(0..=u8::MAX));
}

#[tokio::test]
async fn mark_can_change_until_it_is_final() {
    let (store, ann) = (Store::in_process(1), user("ann"));
    assert_eq!(store.marked(key(&ann, 1)), None);

    for (mark, expected) in [(3, 3), (0, 0), (u8::MAX, u8::MAX), (1, u8::MAX)] {
        store.mark(key(&ann, 1), mark, HOUR).await.unwrap();
        assert_eq!(store.marked(key(&ann, 1)), Some(expected));
    }
    assert_eq!(store.marked(key(&ann, 2)), None);
}

#[tokio::test]
async fn expired_record_is_gone_and_frees_its_place() {
    let (store, ann) = (Store::in_process(1), user("ann"));

    store.mark(key(&ann, 1), u8::MAX, Duration::ZERO).await.unwrap();
    assert_eq!(store.marked(key(&ann, 1)), None);

    assert_eq!(store.claim(key(&ann, 2), Duration::ZERO).await, Ok(true));
    assert_eq!(store.claim(key(&ann, 2), HOUR).await, Ok(true));
}

#[tokio::test]
async fn refused_change_does_not_shorten_a_records_life() {
    let (store, ann) = (Store::in_process(2), user("ann"));
    store.claim(key(&ann, 1), HOUR).await.unwrap();
    store.mark(key(&ann, 2), u8::MAX, HOUR).await.unwrap();

    store.claim(key(&ann, 1), Duration::ZERO).await.unwrap();
    store.mark(key(&ann, 2), 0, Duration::ZERO).await.unwrap();
    store.sweep();

    assert_eq!(store.claim(key(&ann, 1), HOUR).await, Ok(false));
    assert_eq!(store.marked(key(&ann, 2)), Some(u8::MAX));
}

#[tokio::test]
async fn new_mark_outlives_the_one_that_it_replaced() {
    let (store, ann, moment) = (Store::in_process(2), user("ann"), Duration::from_millis(20));
    store.mark(key(&ann, 1), 1, moment).await.unwrap();
    store.mark(key(&ann, 1), 2, HOUR).await.unwrap();

    store.mark(key(&ann, 2), 1, moment).await.unwrap();
    let expiry = async {
        while store.marked(key(&ann, 2)).is_some() {
            tokio::time::sleep(moment).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), expiry).await.unwrap();
    store.sweep();

    assert_eq!(store.marked(key(&ann, 1)), Some(2));
}

#[tokio::test]
async fn full_quota_refuses_new_records_and_forgets_none() {
    let (store, ann) = (Store::in_process(1), user("ann"));
    store.claim(key(&ann, 1), HOUR).await.unwrap();
    store.mark(key(&ann, 2), 1, HOUR).await.unwrap();

    assert_eq!(store.claim(key(&ann, 3), HOUR).await, Err(Full));
    assert_eq!(store.mark(key(&ann, 3), 1, HOUR).await, Err(Full));

    assert_eq!(store.claim(key(&ann, 1), HOUR).await, Ok(false));
    assert_eq!(store.mark(key(&ann, 2), u8::MAX, HOUR).await, Ok(()));
}

#[tokio::test]
async fn each_user_and_purpose_has_its_own_records_and_quota() {
    let store = Store::in_process(1);
    let users = [
        user("ann"),
        user("bob"),
        UserId::new("other", "issuer", "ann"),
        UserId::new("tenant", "other", "ann"),
    ];
    for user in &users {
        for purpose in [Purpose::Session, Purpose::RequestState] {
            let key = Key { purpose, ..key(user, 1) };
            assert_eq!(store.claim(key, HOUR).await, Ok(true), "{key:?}");
        }
    }
}
