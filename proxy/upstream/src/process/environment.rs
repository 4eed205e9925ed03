//! The command line and the environment that a child starts with.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use wyegate_config::{ChildProcessConfig, SandboxConfig, USER_DIR};
use wyegate_credential::{UpstreamToken, UpstreamTokenCarrier};

use super::folder::ChildFolder;
use super::package_cache::CACHE_VARIABLES;
use super::package_runner::PackageRunner;

/// With [`AUTHORITY_VARIABLES`], all that a child inherits: enough to find programs, a home and a locale.
const INHERITED: [&str; 12] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "XDG_CACHE_HOME",
];
/// The variables that name the certificate authorities to trust.
pub(super) const AUTHORITY_VARIABLES: [&str; 5] = [
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];
/// Interpreters and packages that tools find under `HOME`. A confined child has another `HOME`, so
/// a variable leads the tool back: the variable, its value, and what is installed there.
const INSTALLED_IN_HOME: [(&str, &str, &str); 7] = [
    ("ASDF_DATA_DIR", ".asdf", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise", ".local/share/mise"),
    ("PYENV_ROOT", ".pyenv", ".pyenv"),
    ("PYTHONUSERBASE", ".local", ".local/lib"),
    ("RUSTUP_HOME", ".rustup", ".rustup"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ".local/share/uv/python"),
    ("VOLTA_HOME", ".volta", ".volta"),
];
/// The files that name a package registry, each with the variable that leads a child to it and
/// its path in the home folder. They may hold the registry's password, so under an allow
/// list only the tool's own upstreams get them.
const REGISTRY_SETTINGS: [(&str, &str, Option<PackageRunner>); 4] = [
    ("npm_config_userconfig", ".npmrc", Some(PackageRunner::Npx)),
    ("UV_CONFIG_FILE", ".config/uv/uv.toml", Some(PackageRunner::Uvx)),
    ("PIP_CONFIG_FILE", ".config/pip/pip.conf", None),
    ("DOCKER_CONFIG", ".docker", None),
];

/// A program with all that it is started with. It holds secrets, so it has no `Debug`.
#[derive(Deserialize, Serialize)]
pub(super) struct ChildInvocation {
    command: OsString,
    args: Vec<OsString>,
    /// Of two with one name, the later holds.
    env: Vec<(String, OsString)>,
    cwd: OsString,
    /// Whether that is in the child's own folder.
    has_own_cwd: bool,
    /// A link to make in the child's `HOME`, and the proxy user's `.gitconfig` that it leads to.
    git_settings_link: Option<[OsString; 2]>,
}

/// Something in the proxy's own `HOME` that a confined child is pointed to.
pub(super) struct ProxyHomePathForChild {
    variable: &'static str,
    value: PathBuf,
    pub(super) path: PathBuf,
}

impl ChildInvocation {
    /// Makes a working directory such as `{user_dir}/work`, and the link to git's settings. The child
    /// may have put links in its folder, so this is for a process that is already confined.
    pub(super) fn prepare_own_folder(&self) -> io::Result<()> {
        if let Some([link, settings]) = &self.git_settings_link {
            // It fails if the link exists, or if the child has written settings of its own.
            _ = std::os::unix::fs::symlink(settings, link);
        }
        if self.has_own_cwd { std::fs::create_dir_all(&self.cwd) } else { Ok(()) }
    }

    /// As the configuration has it, with `{user_dir}` replaced if the child has a folder, and with
    /// its user's `secret` in the environment.
    pub(super) fn new(
        program: &ChildProcessConfig,
        folder: Option<&ChildFolder>,
        secret: Option<&UpstreamToken>,
    ) -> Self {
        let fill = |text: &str| match folder {
            Some(folder) => {
                let pieces: Vec<OsString> = text.split(USER_DIR).map(OsString::from).collect();
                pieces.join(folder.path().as_os_str())
            }
            None => text.into(),
        };
        let names = INHERITED.into_iter().chain(AUTHORITY_VARIABLES);
        let mut env: Vec<_> =
            names.filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?))).collect();
        let own = folder.filter(|_| program.sandbox != SandboxConfig::Off);
        env.extend(own.into_iter().flat_map(|folder| confined_variables(program, folder)));
        // A cache that the configuration names is copied for each child, and never shared.
        let is_shared_cache = |name: &str, value: &str| {
            own.is_some()
                && !value.contains(USER_DIR)
                && CACHE_VARIABLES.iter().any(|(cache, _)| cache.eq_ignore_ascii_case(name))
        };
        for (name, value) in
            program.env.iter().filter(|(name, value)| !is_shared_cache(name, value))
        {
            // npm reads its variables in either case.
            env.retain(|(earlier, _)| {
                !(earlier.starts_with("npm_") && earlier.eq_ignore_ascii_case(name))
            });
            env.push((name.clone(), fill(value)));
        }
        if let Some(UpstreamTokenCarrier::Variable(name, value)) = secret.map(|it| &it.carrier) {
            env.push((name.clone(), value.into()));
        }
        // Without them, commits would silently get another author. Some libraries look only in `HOME`.
        let git_settings = path_in("HOME").map(|home| home.join(".gitconfig"));
        let git_settings =
            git_settings.filter(|it| program.sandbox == SandboxConfig::Standard && it.exists());
        Self {
            git_settings_link: own
                .zip(git_settings)
                .map(|(own, settings)| [own.home().join(".gitconfig").into(), settings.into()]),
            command: program.command.clone().into(),
            args: program.args.iter().map(|arg| fill(arg)).collect(),
            env,
            has_own_cwd: program.cwd.starts_with(USER_DIR),
            cwd: program.cwd.to_str().map_or_else(|| program.cwd.clone().into(), fill),
        }
    }

    pub(super) fn command(self) -> io::Result<Command> {
        if !Path::new(&self.cwd).is_dir() {
            // The system's own error would seem to say that the program is missing.
            return Err(io::Error::other("its `cwd` is not a folder"));
        }
        let mut command = Command::new(self.command);
        command.args(self.args).current_dir(self.cwd).env_clear().envs(self.env);
        Ok(command)
    }
}

/// Whether `{user_dir}` stands in the program's `args`, `env` or `cwd`.
pub(super) fn names_user_dir(program: &ChildProcessConfig) -> bool {
    let mut texts = program.args.iter().chain(program.env.iter().map(|(_, value)| value));
    texts.any(|text| text.contains(USER_DIR)) || program.cwd.to_string_lossy().contains(USER_DIR)
}

/// The value that the program's `env` gives a variable, or else the proxy's own.
pub(super) fn variable(program: &ChildProcessConfig, name: &str) -> Option<OsString> {
    let configured = program.env.iter().rfind(|(own, _)| own == name);
    configured.map(|(_, value)| value.into()).or_else(|| std::env::var_os(name))
}

/// An absolute path in one of the proxy's own variables.
pub(super) fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// What a confined child of this program needs from the proxy's `HOME`, of what is there.
pub(super) fn home_entries(program: &ChildProcessConfig) -> Vec<ProxyHomePathForChild> {
    let Some(home) = path_in("HOME") else { return Vec::new() };
    let runner = PackageRunner::of(program);
    let is_wanted = |reader| {
        program.sandbox == SandboxConfig::Standard || (runner.is_some() && reader == runner)
    };
    let settings = REGISTRY_SETTINGS.into_iter().filter(|&(_, _, reader)| is_wanted(reader));
    let all = settings.map(|(variable, path, _)| (variable, path, path)).chain(INSTALLED_IN_HOME);
    all.map(|(variable, value, path)| ProxyHomePathForChild {
        variable,
        value: home.join(value),
        path: home.join(path),
    })
    .filter(|entry| entry.path.exists())
    .collect()
}

fn confined_variables(
    program: &ChildProcessConfig,
    folder: &ChildFolder,
) -> Vec<(String, OsString)> {
    let mut paths = vec![
        ("HOME", folder.home()),
        ("TMPDIR", folder.temporary()),
        ("XDG_CACHE_HOME", folder.home().join(".cache")),
        // Without it the reference server-memory writes beside its own code, which no child may.
        // Every child gets it, since a wrapper script hides which server it starts.
        ("MEMORY_FILE_PATH", folder.path().join("memory.jsonl")),
    ];
    let packages = folder.package_cache(program);
    paths.extend(CACHE_VARIABLES.map(|(variable, name)| (variable, packages.join(name))));
    paths.extend(home_entries(program).into_iter().map(|entry| (entry.variable, entry.value)));
    let mut variables: Vec<(String, OsString)> =
        paths.into_iter().map(|(name, path)| (name.to_owned(), path.into())).collect();
    if !program.sandbox.has_network() {
        variables
            .extend(["npm_config_offline", "UV_OFFLINE"].map(|name| (name.into(), "true".into())));
    }
    variables
}
