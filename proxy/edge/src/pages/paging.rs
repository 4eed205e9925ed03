//! One page of a long list.

use super::Asked;

pub(super) struct Paging {
    pub(super) number: usize,
    pub(super) count: usize,
    pub(super) previous: Option<String>,
    pub(super) next: Option<String>,
}

impl Paging {
    pub(super) const SIZE: usize = 50;

    /// How many items come before the page that was asked for.
    pub(super) fn skip(asked: &Asked) -> usize {
        asked.param("page").parse::<usize>().unwrap_or(1).clamp(1, 1 << 20).saturating_sub(1)
            * Self::SIZE
    }

    /// Its links keep the parameters with these `names`.
    pub(super) fn new(asked: &Asked, page: &str, names: &[&str], total: usize) -> Self {
        let (number, count) = (Self::skip(asked) / Self::SIZE + 1, total.div_ceil(Self::SIZE));
        let url = |number: usize| {
            let number = number.to_string();
            let params: Vec<_> = names
                .iter()
                .map(|&name| (name, asked.param(name)))
                .chain([("page", number.as_str())])
                .collect();
            asked.frame.url(page, &params)
        };
        Self {
            number,
            count,
            previous: (number > 1).then(|| url(number - 1)),
            next: (number < count).then(|| url(number + 1)),
        }
    }
}
