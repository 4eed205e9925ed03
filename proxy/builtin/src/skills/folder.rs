//! The folder on disk. Every path is resolved beneath it, so that no name or link leads out.

use std::collections::{HashSet, VecDeque};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

/// The specification has the first, and its own tools take the second too. Any other case is found
/// later, when its folder is listed.
const SKILL_FILES: [&str; 2] = ["SKILL.md", "skill.md"];
const DANGLING: &str = "it is a link to nothing";
const LARGEST_FILE: u64 = 1 << 20;
/// For categories, and again for the folders within a skill.
const DEEPEST: usize = 8;
const MOST_ENTRIES: usize = 200_000;
/// Of one skill, with its folders.
const MOST_FILES: usize = 1000;

/// A device and an inode.
type Identity = (u64, u64);

/// Changes whenever a file does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp(Identity, u64, [i64; 4]);

/// The path of a skill's file with its stamp, or a path with what is wrong there.
pub(super) type Found = (PathBuf, Result<Stamp, String>);

/// What one look at the folder has found.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Survey {
    pub(super) skills: Vec<Found>,
    /// The files that belong to no skill.
    pub(super) strays: Vec<Found>,
}

pub(super) struct Folder {
    root: Dir,
    /// Differs after a link to the folder has been swapped.
    pub(super) identity: Identity,
    /// It may lie inside, and must never be served.
    inbox: Option<PathBuf>,
}

/// The folders that a walk has still to read. It enters none twice, so links cannot lead in circles.
struct Walk {
    ahead: VecDeque<(PathBuf, usize)>,
    seen: HashSet<Identity>,
}

impl Folder {
    pub(super) fn open(settings: &wyegate_config::Skills) -> io::Result<Self> {
        let root = Dir::open_ambient_dir(&settings.folder, ambient_authority())?;
        // One that opens but cannot be listed would look empty.
        root.entries()?;
        let inbox = settings.inbox.as_ref().map(|inbox| inbox.folder.clone());
        Ok(Self { identity: identity(&root.dir_metadata()?), root, inbox })
    }

    /// Every skill, the shallowest first. The folders within a skill are its own.
    pub(super) fn survey(&self) -> Survey {
        let (mut survey, mut walk, mut left) =
            (Survey::default(), self.walk(Path::new("")), MOST_ENTRIES);
        while let Some((folder, depth)) = walk.ahead.pop_front() {
            let entries = self.entries(&folder, left).and_then(|entries| {
                let too_many =
                    || io::Error::other(format!("there are over {MOST_ENTRIES} entries"));
                left = left.checked_sub(entries.len()).ok_or_else(too_many)?;
                Ok(entries)
            });
            let entries = entries.unwrap_or_else(|error| {
                survey.skills.push((folder, Err(describe(&error))));
                Vec::new()
            });
            let mut in_any_case = entries.iter().filter(|path| depth > 0 && is_skill_file(path));
            if let Some(skill) = in_any_case.find_map(|path| self.skill_at(path.clone())) {
                survey.skills.push(skill);
                continue;
            }
            for path in entries {
                if let Some(skill) =
                    SKILL_FILES.iter().find_map(|name| self.skill_at(path.join(name)))
                {
                    survey.skills.push(skill);
                    continue;
                }
                match self.root.metadata(&path) {
                    Ok(own) if own.is_dir() && depth == DEEPEST => {
                        survey.skills.push((path, Err(format!("folders are over {DEEPEST} deep"))));
                    }
                    Ok(own) if own.is_dir() => walk.enter(path, &own, depth),
                    Ok(_) if is_skill_file(&path) => {
                        survey
                            .skills
                            .push((path, Err("each skill needs a folder of its own".into())));
                    }
                    Ok(own) => survey.strays.push((path, Ok(stamp(&own)))),
                    Err(_) => survey.strays.push((path, Err(DANGLING.into()))),
                }
            }
        }
        survey
    }

    /// `None` if there is no such file.
    fn skill_at(&self, path: PathBuf) -> Option<Found> {
        let stamp = match self.root.metadata(&path) {
            Ok(own) => Ok(stamp(&own)),
            Err(error) if error.kind() == ErrorKind::NotADirectory => return None,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.root.symlink_metadata(&path).ok()?;
                Err(DANGLING.into())
            }
            Err(error) => Err(describe(&error)),
        };
        Some((path, stamp))
    }

    /// The other files of the skill with this `file`, relative to it.
    pub(super) fn files_beside(&self, file: &Path) -> Vec<String> {
        let home = file.parent().unwrap_or(file);
        let (mut files, mut walk, mut left) = (Vec::new(), self.walk(home), MOST_FILES);
        while let Some((folder, depth)) = walk.ahead.pop_front() {
            let mut entries = self.entries(&folder, MOST_ENTRIES).unwrap_or_default();
            entries.truncate(left);
            left -= entries.len();
            for path in entries.into_iter().filter(|path| path != file) {
                match self.root.metadata(&path) {
                    Ok(own) if own.is_file() => {
                        let name = path.strip_prefix(home).ok().and_then(Path::to_str);
                        files.extend(name.map(str::to_owned));
                    }
                    Ok(own) if depth < DEEPEST && left > 0 => walk.enter(path, &own, depth),
                    _ => {}
                }
            }
        }
        files
    }

    /// A plain file's content.
    pub(super) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        // Or opening a pipe would wait for its other end.
        let at_once = OFlags::NONBLOCK.bits() as i32;
        content(
            self.root
                .open_with(path, OpenOptions::new().read(true).custom_flags(at_once))?
                .into_std(),
        )
    }

    fn walk(&self, from: &Path) -> Walk {
        let inbox = self.inbox.as_ref().and_then(|inbox| inbox.metadata().ok());
        let start = self.root.metadata(from).ok().map(|own| identity(&own));
        let seen = [inbox.map(|inbox| (inbox.dev(), inbox.ino())), start, Some(self.identity)];
        Walk { ahead: [(from.to_owned(), 0)].into(), seen: seen.into_iter().flatten().collect() }
    }

    /// In order, and no more than one over `most`. Hidden ones are editors', git's or a ConfigMap's.
    fn entries(&self, folder: &Path, most: usize) -> io::Result<Vec<PathBuf>> {
        let entries = self.root.read_dir(Path::new(".").join(folder))?.take(most + 1);
        let mut names: Vec<_> =
            entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort_unstable();
        Ok(names.into_iter().map(|name| folder.join(name)).collect())
    }
}

impl Walk {
    fn enter(&mut self, path: PathBuf, metadata: &Metadata, depth: usize) {
        if metadata.is_dir() && self.seen.insert(identity(metadata)) {
            self.ahead.push_back((path, depth + 1));
        }
    }
}

/// The same for a file that the operator has named, which may be anywhere.
pub(super) fn read_named(path: &Path) -> io::Result<Vec<u8>> {
    use std::os::unix::fs::OpenOptionsExt;
    content(
        std::fs::File::options()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32)
            .open(path)?,
    )
}

fn content(file: std::fs::File) -> io::Result<Vec<u8>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err(io::Error::other("it is not a plain file of at most 1 MiB"));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A file's text, without a BOM and with plain line ends.
pub(super) fn text(bytes: &[u8]) -> io::Result<String> {
    let text = str::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub(super) fn describe(error: &io::Error) -> String {
    match (error.kind(), error.raw_os_error()) {
        (ErrorKind::PermissionDenied, None) => {
            "it is behind a link that is absolute, or leads out of the folder".into()
        }
        _ => error.to_string(),
    }
}

fn is_skill_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILES[0]))
}

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

fn stamp(own: &Metadata) -> Stamp {
    Stamp(identity(own), own.len(), [own.mtime(), own.mtime_nsec(), own.ctime(), own.ctime_nsec()])
}
