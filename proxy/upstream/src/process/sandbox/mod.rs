//! Confines children with Landlock and seccomp, which need no privilege.
//!
//! The proxy works out what a child may reach (`rules`), from its own files and the files of every
//! program (`program_files`). A helper process then restricts itself to that (`restrict`), and
//! becomes the child (`helper`).

mod helper;
mod path_set;
mod program_files;
#[cfg(target_os = "linux")]
mod restrict;
mod rules;
#[cfg(target_os = "linux")]
mod syscall_filter;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;
use wyegate_config::{ChildProcessConfig, ProxyOwnFilePaths, SandboxConfig};
use wyegate_credential::UpstreamToken;

pub use self::helper::{CONFINE_COMMAND, confine_and_exec};
pub(super) use self::helper::{SandboxExecRequest, SandboxHelperSocket};
use self::path_set::{FileId, PathSet, real_path};
use self::program_files::ChildProgramFiles;
use self::rules::{ProtectedPaths, SandboxAccessLevel};
use super::environment::{AUTHORITY_VARIABLES, ChildInvocation, names_user_dir, variable};
use super::folder::{ChildFolder, account_state_dir, open_children_dir};

/// The system's lists of certificate authorities. A `ca_file` may name one, and every child
/// that uses TLS still needs it.
const SYSTEM_AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// What every tenant's children are kept from, and what each running child can reach.
#[derive(Default)]
pub(crate) struct SandboxRegistry {
    /// A child is registered under the read lock, so that no reload can pass it by.
    state: RwLock<SandboxRegistryPaths>,
    running: Mutex<Vec<Weak<SandboxGrantedPaths>>>,
}

#[derive(Default)]
struct SandboxRegistryPaths {
    files: Arc<ProxyOwnFilePaths>,
    children_dir: Option<PathBuf>,
    /// These only grow: a key that a reload has dropped may still be valid, or still in use.
    private: BTreeSet<PathBuf>,
    children_dirs: BTreeSet<PathBuf>,
    authorities: BTreeSet<PathBuf>,
    programs: ChildProgramFiles,
}

/// What one running child has been granted. Landlock cannot take any of it back.
pub(super) struct SandboxGrantedPaths {
    granted: HashSet<(SandboxAccessLevel, FileId)>,
    closed: CancellationToken,
}

/// All that it takes to start one confined child.
pub(super) struct SandboxLaunchPlan {
    pub(super) orders: SandboxExecRequest,
    /// To be kept for as long as the child runs.
    pub(super) reach: Arc<SandboxGrantedPaths>,
}

impl SandboxRegistry {
    /// Takes in the programs of a configuration, and ends the children that can reach what it
    /// protects. They start again with their next call. It blocks on the file system.
    pub(crate) fn update(&self, programs: &[&ChildProcessConfig]) {
        let Some(files) = programs.first().map(|program| &program.proxy_files) else { return };
        let mut state = self.state.write();
        if state.files.children_dir != files.children_dir {
            state.children_dir = None;
        }
        state.files = files.clone();
        state.private.extend(files.private.iter().cloned());
        if !programs
            .iter()
            .any(|program| program.sandbox != SandboxConfig::Off || names_user_dir(program))
        {
            return;
        }
        // A failure is reported by each upstream, which tries again when it starts a child.
        _ = state.open_children_dir();
        let mut new_code = Vec::new();
        for program in programs {
            let named = AUTHORITY_VARIABLES.into_iter().filter_map(|name| variable(program, name));
            let authorities = named
                .map(|path| program.cwd.join(path))
                .chain(SYSTEM_AUTHORITIES.map(PathBuf::from));
            state.authorities.extend(authorities.map(|path| real_path(&path)));
            new_code.extend(state.programs.absorb(&ChildProgramFiles::of(program)));
        }
        let protected = state.protected();
        let forbidden: HashSet<(SandboxAccessLevel, FileId)> =
            grants_covering(protected.private.iter(), SandboxAccessLevel::Read)
                .chain(grants_covering(protected.private.iter(), SandboxAccessLevel::Write))
                .chain(grants_covering(protected.children_dirs.iter(), SandboxAccessLevel::List))
                .chain(grants_covering(
                    new_code.iter().map(PathBuf::as_path),
                    SandboxAccessLevel::Write,
                ))
                .collect();
        for child in self.running.lock().iter().filter_map(Weak::upgrade) {
            if !child.granted.is_disjoint(&forbidden) {
                tracing::info!("ending a child that can reach a file which is now protected");
                child.closed.cancel();
            }
        }
    }

    /// The real path of the folder that holds every child's own. It blocks on the file system.
    pub(super) fn children_dir(&self) -> io::Result<PathBuf> {
        let known = self.state.read().children_dir.clone();
        known.map_or_else(|| self.state.write().open_children_dir(), Ok)
    }

    /// Works out the sandbox of one child, from the files as they are now. It blocks on them.
    pub(super) fn confine(
        &self,
        program: &ChildProcessConfig,
        folder: &ChildFolder,
        package_source: Option<&ChildFolder>,
        secret: Option<&UpstreamToken>,
        closed: CancellationToken,
    ) -> io::Result<SandboxLaunchPlan> {
        let state = self.state.read();
        let (mut protected, own) = (state.protected(), ChildProgramFiles::of(program));
        protected.programs.absorb(&own);
        protected.programs.absorb(&ChildProgramFiles::of_machine());
        // A copied Python environment still names the interpreter in the cache that it came from.
        let source = package_source.map(|source| source.package_cache(program));
        let grants = rules::grants(program, &own, &protected, folder.path(), source.as_deref())?;

        let granted = grants.iter().map(|grant| (grant.access, grant.file)).collect();
        let reach = Arc::new(SandboxGrantedPaths { granted, closed });
        let mut running = self.running.lock();
        running.retain(|child| child.strong_count() > 0);
        running.push(Arc::downgrade(&reach));
        drop(running);
        let invocation = ChildInvocation::new(program, Some(folder), secret);
        let orders =
            SandboxExecRequest { invocation, grants, has_network: program.sandbox.has_network() };
        Ok(SandboxLaunchPlan { orders, reach })
    }
}

impl SandboxRegistryPaths {
    fn open_children_dir(&mut self) -> io::Result<PathBuf> {
        let path = self.children_dir.clone().map_or_else(|| open_children_dir(&self.files), Ok)?;
        self.children_dirs.insert(path.clone());
        self.children_dirs.extend(self.files.children_dir.clone());
        // Other proxies of this account keep their journals and their children's folders there.
        self.private.extend(account_state_dir());
        self.children_dirs.extend(account_state_dir().filter(|folder| folder.exists()));
        Ok(self.children_dir.insert(path).clone())
    }

    /// Links are followed afresh each time, since Kubernetes and certbot renew files by moving them.
    fn protected(&self) -> ProtectedPaths {
        let mut protected = ProtectedPaths {
            private: PathSet::default(),
            children_dirs: PathSet::default(),
            programs: self.programs.clone(),
            config_folder: real_path(self.files.config.parent().unwrap_or(Path::new("/"))),
        };
        for path in &self.children_dirs {
            protected.children_dirs.insert(path);
            protected.private.insert(path);
        }
        // A pipe or a device holds nothing, and hiding one would take /dev or /proc apart.
        let is_stream = |path: &Path| path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        for path in self.private.iter().filter(|path| !is_stream(path)) {
            match self.authorities.contains(&real_path(path)) {
                true => protected.programs.code.insert(path),
                false => protected.private.insert(path),
            }
        }
        protected
    }
}

/// The grants of `access` that would reach one of `paths`: those on it, or on a folder above it.
fn grants_covering<'a>(
    paths: impl Iterator<Item = &'a Path>,
    access: SandboxAccessLevel,
) -> impl Iterator<Item = (SandboxAccessLevel, FileId)> {
    let files = paths.flat_map(Path::ancestors).filter_map(|path| path.symlink_metadata().ok());
    files.map(move |found| (access, FileId::of(&found)))
}
