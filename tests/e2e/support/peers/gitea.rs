//! A real Gitea, as an OpenID provider.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::installed;
use crate::support::config::merged;
use crate::support::oauth::{BrowserPage, post_form, query_of};
use crate::support::{Balancer, Process, Request, eventually, output_of, own_address};

/// The password of every account.
pub const GITEA_PASSWORD: &str = "a-password-for-tests";
const SITE_ADMIN: &str = "site-admin";

/// A Gitea with the organisation `acme`. It is killed on drop.
pub struct Gitea {
    /// Gitea cannot choose a free port, so it listens on an address of its own. The tests' Chromium
    /// reaches only 127.0.0.1, so it is served through this.
    front: Balancer,
    teams: BTreeMap<String, Value>,
    _process: Process,
    _folder: TempDir,
}

impl Gitea {
    /// Starts a Gitea whose organisation has these teams.
    pub async fn start(teams: &[&str]) -> Self {
        let (folder, address) = (TempDir::new().unwrap(), own_address());
        let front = Balancer::start().await;
        front.add(&address.to_string());
        let settings = format!(
            "[server]\nHTTP_ADDR = {}\nHTTP_PORT = {}\nROOT_URL = {}/\n\
             OFFLINE_MODE = true\nDISABLE_SSH = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
             [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
             [cron.update_checker]\nENABLED = false\n",
            address.ip(),
            address.port(),
            front.origin,
        );
        fs::write(folder.path().join("app.ini"), settings).unwrap();

        let process = Process::spawn(gitea_command(folder.path(), &["web"]));
        process.wait_for_line("Listen: http://").await;
        let health = Request::new("GET", &format!("{}/api/healthz", front.origin));
        let is_healthy = async || health.clone().try_send().await.is_ok_and(|it| it.status == 200);
        eventually("Gitea to serve", is_healthy).await;
        let mut create = gitea_command(folder.path(), &["admin", "user", "create", "--admin"]);
        create.args(["--username", SITE_ADMIN, "--password", GITEA_PASSWORD]);
        create.args(["--email", "site-admin@example.com", "--must-change-password=false"]);
        output_of(create).await;

        let mut gitea = Self { front, teams: BTreeMap::new(), _process: process, _folder: folder };
        gitea.api("POST", "orgs", json!({ "username": "acme" })).await;
        for &name in teams {
            let team = json!({ "name": name, "permission": "read", "units": ["repo.code"] });
            let id = gitea.api("POST", "orgs/acme/teams", team).await["id"].take();
            gitea.teams.insert(name.to_owned(), id);
        }
        gitea
    }

    /// Sends a request that must succeed to `/api/v1/PATH`, as the site's admin.
    pub async fn api(&self, method: &str, path: &str, body: Value) -> Value {
        let credentials = BASE64_STANDARD.encode(format!("{SITE_ADMIN}:{GITEA_PASSWORD}"));
        let reply = Request::new(method, &format!("{}/api/v1/{path}", self.front.origin))
            .header("authorization", &format!("Basic {credentials}"))
            .header("content-type", "application/json")
            .body(body.to_string())
            .send()
            .await;
        let (status, text) = (reply.status, reply.text().await);
        assert!(status.is_success(), "{method} {path}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub fn origin(&self) -> &str {
        &self.front.origin
    }

    /// Makes a personal access token of `login`'s, for issues.
    pub async fn issue_token(&self, login: &str) -> String {
        let token = json!({ "name": "wyegate", "scopes": ["write:issue"] });
        let token = self.api("POST", &format!("users/{login}/tokens"), token).await;
        token["sha1"].as_str().unwrap().to_owned()
    }

    /// Registers the proxy at `origin` as an application, and returns its `auth.login`.
    pub async fn login_for(&self, origin: &str) -> Value {
        let application = json!({
            "name": "Wyegate",
            "confidential_client": true,
            "redirect_uris": [format!("{origin}/oauth/callback")],
        });
        let application = self.api("POST", "user/applications/oauth2", application).await;
        json!({
            "issuer": self.front.origin,
            "client_id": application["client_id"],
            "client_secret": application["client_secret"],
        })
    }

    /// Makes an account in `team` with the address `LOGIN@example.com`, and returns its number.
    pub async fn add_user(&self, login: &str, name: &str, team: &str) -> u64 {
        let account = json!({
            "username": login,
            "full_name": name,
            "email": format!("{login}@example.com"),
            "password": GITEA_PASSWORD,
            "must_change_password": false,
        });
        let id = self.api("POST", "admin/users", account).await["id"].as_u64().unwrap();
        self.join(login, team).await;
        id
    }

    pub async fn edit_user(&self, login: &str, changes: Value) {
        let required = json!({ "login_name": login, "source_id": 0 });
        self.api("PATCH", &format!("admin/users/{login}"), merged(required, changes)).await;
    }

    pub async fn rename(&self, login: &str, new_login: &str) {
        let path = format!("admin/users/{login}/rename");
        self.api("POST", &path, json!({ "new_username": new_login })).await;
    }

    pub async fn join(&self, login: &str, team: &str) {
        self.api("PUT", &format!("teams/{}/members/{login}", self.teams[team]), json!({})).await;
    }

    /// Somebody who leaves their last team also leaves the organisation.
    pub async fn leave(&self, login: &str, team: &str) {
        self.api("DELETE", &format!("teams/{}/members/{login}", self.teams[team]), json!({})).await;
    }

    /// Signs in as `login` in a new browser and agrees to the request at `authorize_url`. Returns
    /// the URL to which Gitea sends the browser back.
    pub async fn authorize(&self, login: &str, authorize_url: &str) -> String {
        let mut cookies = Cookies::default();
        let url = format!("{}/user/login", self.front.origin);
        let page = cookies.open(&url).await;
        let account = json!({ "user_name": login, "password": GITEA_PASSWORD });
        assert_eq!(cookies.submit(&page, &url, account).await.status, 303);

        let mut page = cookies.open(authorize_url).await;
        // Gitea asks only the first time.
        if page.status == 200 {
            let consent = merged(query_of(authorize_url), json!({ "granted": "true" }));
            let url = format!("{}/login/oauth/grant", self.front.origin);
            page = cookies.submit(&page, &url, consent).await;
        }
        page.location().to_owned()
    }
}

/// Gitea refuses to run as root, so it runs as another user even if the tests are root's.
fn gitea_command(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-user=65534", "--map-group=65534", "env"]);
    command.arg(format!("PATH={}", installed("gitea/bin").display())).arg("gitea");
    command.arg("--work-path").arg(folder).arg("--config").arg(folder.join("app.ini"));
    command.args(args).env("HOME", folder);
    command
}

/// The cookies of one browser at Gitea, which sets several.
#[derive(Default)]
struct Cookies(BTreeMap<String, String>);

impl Cookies {
    async fn open(&mut self, url: &str) -> BrowserPage {
        self.send(url, Request::new("GET", url)).await
    }

    /// Posts `fields` to `url`, with the CSRF token of `page`.
    async fn submit(&mut self, page: &BrowserPage, url: &str, fields: Value) -> BrowserPage {
        let token = json!({ "_csrf": page.after("name=\"_csrf\" value=\"") });
        self.send(url, post_form(url, &merged(fields, token))).await
    }

    async fn send(&mut self, url: &str, request: Request) -> BrowserPage {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let reply = request.header("cookie", &pairs.join("; ")).send().await;
        for header in reply.headers.get_all("set-cookie") {
            let pair = header.to_str().unwrap().split(';').next().unwrap();
            let (name, value) = pair.split_once('=').unwrap();
            self.0.insert(name.to_owned(), value.to_owned());
        }
        let (status, headers) = (reply.status.as_u16(), reply.headers.clone());
        BrowserPage { url: url.to_owned(), status, headers, html: reply.text().await }
    }
}
