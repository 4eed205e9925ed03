//! Starts one upstream's children: each with its folder, its packages and its sandbox.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, copy, sink};
use tokio::sync::{Mutex, OwnedSemaphorePermit, RwLock, Semaphore};
use tokio_util::sync::CancellationToken;
use wyegate_config::{ChildProcessConfig, LinkIsolation, SandboxAllowList, SandboxConfig};
use wyegate_credential::{CredentialError, UpstreamToken};

use super::environment::{ChildInvocation, names_user_dir};
use super::folder::{ChildFolder, ChildFolderOwner};
use super::package_runner::PackageRunner;
use super::places::ChildPlace;
use super::{ChildPipes, ChildProcess, package_cache};
use crate::UpstreamFailure;
use crate::link::context::LinkSharedState;
use crate::shared::UpstreamSettingsAndServices;

/// How much of a failed download's standard error is kept for the log.
const MAX_DOWNLOAD_OUTPUT: u64 = 16 << 10;
/// How the variables start that configure a package manager. A download gets no other secrets.
const DOWNLOAD_VARIABLES: [&str; 8] =
    ["npm_", "node_", "uv_", "pip_", "ssl_", "http_proxy", "https_proxy", "no_proxy"];
/// For how many of one upstream's children packages are copied at once. Hundreds of copies together
/// would all miss their `connect_timeout`.
const MAX_PACKAGE_COPIES: usize = 4;

pub(crate) struct ChildStarter {
    program: Arc<ChildProcessConfig>,
    /// Whether the catalog's child has ever answered, which shows that its packages are whole.
    /// It is locked while that child starts, and may be changing them.
    has_catalog_packages: Arc<RwLock<bool>>,
    downloading: Mutex<()>,
    copying: Arc<Semaphore>,
}

impl ChildStarter {
    pub(crate) fn new(program: Arc<ChildProcessConfig>) -> Self {
        Self {
            program,
            has_catalog_packages: Arc::default(),
            downloading: Mutex::new(()),
            copying: Arc::new(Semaphore::new(MAX_PACKAGE_COPIES)),
        }
    }

    /// Runs `connect`, which starts a child for this link and greets it.
    pub(crate) async fn while_connecting<T>(
        &self,
        link: &LinkSharedState,
        connect: impl Future<Output = Result<T, UpstreamFailure>>,
    ) -> Result<T, UpstreamFailure> {
        if owner_of(link) != ChildFolderOwner::Catalog {
            return connect.await;
        }
        let mut has_packages = self.has_catalog_packages.write().await;
        connect.await.inspect(|_| *has_packages = true)
    }

    /// Starts a child for this link. A reload that forbids what it can reach cancels `closed`.
    pub(crate) async fn start(
        &self,
        link: &Arc<LinkSharedState>,
        closed: &CancellationToken,
    ) -> Result<(ChildProcess, ChildPipes), UpstreamFailure> {
        let (program, shared, owner) = (&self.program, &link.shared, owner_of(link));
        let failed = |error| self.failure(shared, &error);
        // This comes first, so that somebody with no secret gets no folder and no place either.
        let secret = user_secret(link).await.map_err(UpstreamFailure::NoCredential)?;
        let is_confined = program.sandbox != SandboxConfig::Off;
        let folder = match is_confined || names_user_dir(program) {
            true => Some(open_folder(shared, owner.clone()).await.map_err(failed)?),
            false => None,
        };
        let Some(folder) = folder.clone().filter(|_| is_confined) else {
            let invocation = ChildInvocation::new(program, folder.as_ref(), secret.as_deref());
            let place = self.take_place(link, closed).await?;
            return ChildProcess::spawn(invocation, place, shared.supervisor.clone())
                .await
                .map_err(failed);
        };
        let source = self.provide_packages(link, &owner, &folder, closed).await?;
        let place = self.take_place(link, closed).await?;
        spawn_confined(program.clone(), shared, folder, source, secret, place, closed)
            .await
            .map_err(failed)
    }

    async fn take_place(
        &self,
        link: &Arc<LinkSharedState>,
        closed: &CancellationToken,
    ) -> Result<ChildPlace, UpstreamFailure> {
        link.shared.supervisor.child_places.take(link, closed, self.program.max_children).await
    }

    /// Copies downloaded packages into a folder that has none. Returns the folder that they are from.
    async fn provide_packages(
        &self,
        link: &Arc<LinkSharedState>,
        owner: &ChildFolderOwner,
        folder: &ChildFolder,
        closed: &CancellationToken,
    ) -> Result<Option<ChildFolder>, UpstreamFailure> {
        let failed = |error| self.failure(&link.shared, &error);
        let (mut source, mut unchanging, mut turn) = (None, None, None);
        if let Some(download) = download_program(&self.program) {
            source = Some(self.download(download.into(), link, closed).await?);
            turn = self.wait_for_turn_to_copy(link).await;
        } else if matches!(owner, ChildFolderOwner::User(_)) {
            let catalog = folder.of_same_upstream(&ChildFolderOwner::Catalog);
            let caches = [&catalog, folder].map(|folder| folder.package_cache(&self.program));
            let exist = off_thread(move || Ok(caches.map(|cache| cache.exists())));
            if let [true, has_own] = exist.await.map_err(failed)? {
                if !has_own {
                    turn = self.wait_for_turn_to_copy(link).await;
                    unchanging = Some(self.has_catalog_packages.clone().read_owned().await);
                }
                source = (has_own || unchanging.as_deref() == Some(&true)).then_some(catalog);
            }
        }
        let (from, to, program) = (source.clone(), folder.clone(), self.program.clone());
        let copied = off_thread(move || {
            let _held = (unchanging, turn);
            match from {
                Some(from) => package_cache::copy_from_child(&from, &to, &program),
                None => package_cache::copy_configured(&to, &program),
            }
        });
        copied.await.map_err(|error| {
            failed(io::Error::other(format!("cannot copy its packages: {error}")))
        })?;
        Ok(source)
    }

    async fn wait_for_turn_to_copy(&self, link: &LinkSharedState) -> Option<OwnedSemaphorePermit> {
        let _queued = link.activity.begin_queueing();
        self.copying.clone().acquire_owned().await.ok()
    }

    /// Has `npx` or `uvx` fetch the package of a server that has no network, unless it has before.
    async fn download(
        &self,
        download: Arc<ChildProcessConfig>,
        link: &Arc<LinkSharedState>,
        closed: &CancellationToken,
    ) -> Result<ChildFolder, UpstreamFailure> {
        let shared = &link.shared;
        let failed = |error| self.failure(shared, &error);
        let _only_one = self.downloading.lock().await;
        let folder = open_folder(shared, ChildFolderOwner::Download).await.map_err(failed)?;
        let cache = folder.package_cache(&download);
        let done = folder
            .upstream_folder()
            .join(cache.file_name().unwrap_or_default())
            .with_extension("done");
        let (marker, target, program) = (done.clone(), folder.clone(), download.clone());
        let is_done = off_thread(move || {
            package_cache::copy_configured(&target, &program)
                .map(|()| marker.exists() && cache.exists())
        });
        if is_done.await.map_err(failed)? {
            return Ok(folder);
        }
        let place = self.take_place(link, closed).await?;
        let spawned =
            spawn_confined(download, shared, folder.clone(), None, None, place, closed).await;
        let (mut child, ChildPipes { stdin, mut stdout, mut stderr }) = spawned.map_err(failed)?;
        drop(stdin);
        let (mut output, mut nowhere) = (Vec::new(), sink());
        let keep_start = async {
            (&mut stderr).take(MAX_DOWNLOAD_OUTPUT).read_to_end(&mut output).await?;
            copy(&mut stderr, &mut sink()).await
        };
        let (status, ..) =
            tokio::join!(child.exited(), keep_start, copy(&mut stdout, &mut nowhere));
        child.end().await;
        if !status.is_some_and(|status| status.success()) {
            let line = shared.redactor.excerpt(&output);
            log!(info, shared, line, "child wrote to stderr");
            shared.stderr.record_for_admins(line);
            return Err(failed(io::Error::other("its package could not be downloaded")));
        }
        off_thread(move || std::fs::write(done, "")).await.map_err(failed)?;
        Ok(folder)
    }

    fn failure(&self, shared: &UpstreamSettingsAndServices, error: &io::Error) -> UpstreamFailure {
        // Before the folders are cut off, or a secret with a slash would be left in part.
        let path = shared.redactor.excerpt(self.program.command.as_os_str().as_encoded_bytes());
        let name = Path::new(&path).file_name().unwrap_or_default().display();
        UpstreamFailure::unsent(error, format!("cannot start `{name}`: {error}"))
    }
}

/// The secret of the link's user, if the program takes one.
async fn user_secret(
    link: &LinkSharedState,
) -> Result<Option<Arc<UpstreamToken>>, CredentialError> {
    match link.shared.settings.user_secret() {
        Some(_) => link.tokens().ok_or(CredentialError::NoSecret)?.token().await.map(Some),
        None => Ok(None),
    }
}

fn owner_of(link: &LinkSharedState) -> ChildFolderOwner {
    match (&link.owner, link.shared.settings.isolation) {
        (Some(owner), _) => ChildFolderOwner::User(owner.user.clone()),
        (None, Some(LinkIsolation::Shared)) => ChildFolderOwner::Shared,
        (None, _) => ChildFolderOwner::Catalog,
    }
}

async fn open_folder(
    shared: &Arc<UpstreamSettingsAndServices>,
    owner: ChildFolderOwner,
) -> io::Result<ChildFolder> {
    let shared = shared.clone();
    off_thread(move || {
        let children_dir = shared.supervisor.sandboxes.children_dir()?;
        let folder = ChildFolder::new(&children_dir, &shared.tenant, &shared.settings.name, &owner);
        if let (true, ChildFolderOwner::User(user)) = (folder.create()?, &owner) {
            let folder = folder.path().display().to_string();
            log!(info, shared, user = user.subject(), folder, "made a folder for a user's child");
        }
        Ok(folder)
    })
    .await
}

async fn spawn_confined(
    program: Arc<ChildProcessConfig>,
    shared: &UpstreamSettingsAndServices,
    folder: ChildFolder,
    package_source: Option<ChildFolder>,
    secret: Option<Arc<UpstreamToken>>,
    place: ChildPlace,
    closed: &CancellationToken,
) -> io::Result<(ChildProcess, ChildPipes)> {
    let (supervisor, closed) = (shared.supervisor.clone(), closed.clone());
    let confinement = off_thread(move || {
        supervisor.sandboxes.confine(
            &program,
            &folder,
            package_source.as_ref(),
            secret.as_deref(),
            closed,
        )
    });
    ChildProcess::spawn_confined(confinement.await?, place, shared.supervisor.clone()).await
}

/// For `npx` or `uvx` with `network: false`: the same runner, with the network but without the
/// server's files and secrets, installing the package and not running it.
fn download_program(program: &ChildProcessConfig) -> Option<ChildProcessConfig> {
    let runner = PackageRunner::of(program).filter(|_| !program.sandbox.has_network())?;
    let is_for_runner = |name: &str| {
        name == "PATH"
            || DOWNLOAD_VARIABLES.iter().any(|start| name.to_ascii_lowercase().starts_with(start))
    };
    Some(ChildProcessConfig {
        args: runner.download_args(&program.args)?,
        env: program.env.iter().filter(|(name, _)| is_for_runner(name)).cloned().collect(),
        sandbox: SandboxConfig::AllowList(SandboxAllowList {
            read: Vec::new(),
            write: Vec::new(),
            network: true,
        }),
        ..program.clone()
    })
}

/// Does file work where it cannot hold up other requests.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
