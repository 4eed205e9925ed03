//! The skills and the router at one time. It never changes: a newer one replaces it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wyegate_config::{Diagnostic, Position};

use super::folder::{self, Folder, Found, Stamp, Survey};
use super::router::Router;
use super::skill::{self, Fault, Skill};
use super::{Findings, Room, front_matter};
use crate::gist::Gist;
use crate::rank::Index;

const ROUTER_FILES: [&str; 2] = ["router.md", "skill-router.md"];

#[derive(Default)]
pub(super) struct Library {
    /// `None` if it cannot be opened.
    pub(super) folder: Option<Folder>,
    /// In the order of their names.
    pub(super) skills: Vec<Arc<Skill>>,
    /// How many of those fit in the lists of prompts and resources.
    pub(super) listed: usize,
    pub(super) router: Router,
    pub(super) findings: Findings,
    places: HashMap<String, usize>,
    index: Index,
    /// What it was made from.
    source: Option<Source>,
    parsed: HashMap<PathBuf, (Stamp, Result<Arc<Skill>, Fault>)>,
}

#[derive(PartialEq, Eq)]
struct Source {
    /// Which folder it is, or why it cannot be opened.
    folder: Result<(u64, u64), String>,
    survey: Survey,
    router: Option<(PathBuf, Result<String, String>)>,
}

/// One skill that a query has led to.
pub(super) struct Match<'a> {
    pub(super) skill: &'a Skill,
    pub(super) by: Way<'a>,
}

/// How a skill was found.
pub(super) enum Way<'a> {
    Name,
    Trigger(&'a str),
    /// With its score, and whether it shares enough with the query to be applied.
    Search(f32, bool),
}

impl Library {
    /// `None` if nothing has changed. Only the files that have are read again.
    pub(super) fn read(
        settings: &wyegate_config::Skills,
        room: Room,
        earlier: &Self,
    ) -> Option<Self> {
        let opened = Folder::open(settings);
        let source = Source {
            folder: opened.as_ref().map(|folder| folder.identity).map_err(io::Error::to_string),
            survey: opened.as_ref().map(Folder::survey).unwrap_or_default(),
            router: opened.as_ref().ok().and_then(|folder| read_router(settings, folder)),
        };
        if earlier.source.as_ref() == Some(&source) {
            return None;
        }
        let mut library = Self { folder: opened.ok(), ..Self::default() };
        if let Err(why) = &source.folder {
            library.leave_out(&settings.folder, (None, format!("cannot read the folder: {why}")));
        }
        library.shelve(&source.survey.skills, &settings.folder, earlier);
        library.fit(room, &settings.folder);
        match &source.router {
            Some((path, Ok(text))) => library.route(path, text.clone()),
            Some((path, Err(why))) => library.leave_out(path, (None, why.clone())),
            None => {}
        }
        library.warn_of_strays(&source.survey.strays, settings);
        if source.folder.is_ok() && source.survey.skills.is_empty() {
            library.warn(
                &settings.folder,
                "there is no skill here; each is a folder with a `SKILL.md`".into(),
            );
        }
        Some(Self { source: Some(source), ..library })
    }

    fn shelve(&mut self, found: &[Found], root: &Path, earlier: &Self) {
        let mut named = HashMap::<String, Arc<Skill>>::new();
        for (file, stamp) in found {
            let skill = stamp.clone().map_err(|why| (None, why)).and_then(|stamp| {
                let known = earlier.parsed.get(file).filter(|(before, _)| *before == stamp);
                let skill = known.map_or_else(|| self.parse(file), |(_, skill)| skill.clone());
                self.parsed.insert(file.clone(), (stamp, skill.clone()));
                skill
            });
            let shelved = skill.and_then(|skill| match named.entry(skill::key(&skill.name)) {
                Entry::Occupied(first) => {
                    Err((None, format!("{} has the same name", first.get().file.display())))
                }
                Entry::Vacant(free) => Ok(_ = free.insert(skill)),
            });
            shelved.unwrap_or_else(|fault| self.leave_out(&root.join(file), fault));
        }
        let mut named = Vec::from_iter(named);
        named.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        for (_, skill) in &named {
            skill
                .remarks
                .iter()
                .for_each(|remark| self.warn(&root.join(&skill.file), remark.clone()));
        }
        self.skills = named.iter().map(|(_, skill)| skill.clone()).collect();
        self.places = named.into_iter().map(|(key, _)| key).zip(0..).collect();
        self.index = Index::new(self.skills.iter().map(|skill| &skill.terms));
    }

    /// A longer list would be refused as a whole.
    fn fit(&mut self, Room { items, bytes }: Room, root: &Path) {
        let sizes = self.skills.iter().take(items).map(|skill| skill.listed_size());
        let fitting =
            sizes.scan(bytes, |left, size| left.checked_sub(size).map(|rest| *left = rest));
        self.listed = fitting.count();
        let (listed, all) = (self.listed, self.skills.len());
        if listed < all {
            let bound = if listed == items { "list_items" } else { "upstream_message_size" };
            self.warn(
                root,
                format!(
                    "only the first {listed} of {all} skills are listed as prompts and resources \
                (bounds.{bound}); the tools serve them all"
                ),
            );
        }
    }

    /// Of those that look as if they were meant to be skills.
    fn warn_of_strays(&mut self, strays: &[Found], settings: &wyegate_config::Skills) {
        for (file, stamp) in strays {
            let path = settings.folder.join(file);
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let has_front_matter = || {
                let text = self.content(file).and_then(|bytes| folder::text(&bytes));
                text.is_ok_and(|text| front_matter::split(&text).is_some())
            };
            let is_router = ROUTER_FILES.iter().any(|own| file == Path::new(own));
            let why = match stamp {
                _ if is_router || settings.router.as_ref() == Some(&path) => continue,
                Err(why) => why,
                // Hermes describes a category in it.
                Ok(_) if name == "description.md" => continue,
                Ok(_) if ROUTER_FILES.contains(&&*name) => {
                    "the router is `router.md`, at the top of the folder"
                }
                Ok(_)
                    if name.starts_with("skill")
                        || (name.ends_with(".md") && has_front_matter()) =>
                {
                    "a skill is a file named `SKILL.md`, in a folder of its own"
                }
                Ok(_) => continue,
            };
            self.warn(&path, format!("this is skipped: {why}"));
        }
    }

    fn parse(&self, file: &Path) -> Result<Arc<Skill>, Fault> {
        let text = self.content(file).and_then(|bytes| folder::text(&bytes));
        Skill::read(file, &text.map_err(|error| (None, folder::describe(&error)))?).map(Arc::new)
    }

    fn route(&mut self, path: &Path, text: String) {
        let find =
            |name: &str| self.place_of(name).map(|place| (place, self.skills[place].name.clone()));
        let (router, idle) = Router::new(text, &find);
        self.router = router;
        let warnings = idle.into_iter().map(|(line, why)| diagnostic(path, (Some(line), why)));
        self.findings.warnings.extend(warnings);
    }

    fn leave_out(&mut self, path: &Path, fault: Fault) {
        self.findings.errors.push(diagnostic(path, fault));
    }

    fn warn(&mut self, path: &Path, message: String) {
        self.findings.warnings.push(diagnostic(path, (None, message)));
    }

    /// It takes `category/name` too.
    fn place_of(&self, name: &str) -> Option<usize> {
        let (category, name) = name.trim().rsplit_once('/').unwrap_or(("", name));
        let place = *self.places.get(&skill::key(name))?;
        (category.is_empty() || self.skills[place].category.as_deref() == Some(category))
            .then_some(place)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Skill> {
        Some(&self.skills[self.place_of(name)?])
    }

    /// By name, then by trigger, then by rank. Each skill comes once.
    pub(super) fn matches(&self, query: &str, most: usize) -> Vec<Match<'_>> {
        let named = self.place_of(query).map(|place| (place, Way::Name));
        let triggered = self.router.matches(query).into_iter();
        let triggered = triggered.map(|(place, trigger)| (place, Way::Trigger(trigger)));
        let (ranked, gist) =
            (self.index.search(query, most).into_iter(), Gist::of(query, &self.index));
        let ranked = ranked.map(|hit| (hit.place, Way::Search(hit.score, gist.is_in(hit.place))));
        let (all, mut seen) = (named.into_iter().chain(triggered).chain(ranked), HashSet::new());
        let distinct = all.filter(|&(place, _)| seen.insert(place)).take(most);
        distinct.map(|(place, by)| Match { skill: &self.skills[place], by }).collect()
    }

    /// The files that belong to a skill, beside its own.
    pub(super) fn files(&self, skill: &Skill) -> Vec<String> {
        self.folder.as_ref().map(|folder| folder.files_beside(&skill.file)).unwrap_or_default()
    }

    /// One of those, or its own. A name is only ever compared, so no spelling of one leads elsewhere.
    pub(super) fn file(&self, skill: &Skill, name: &str) -> io::Result<Vec<u8>> {
        match name.trim_start_matches("./") {
            "SKILL.md" => self.content(&skill.file),
            name if self.files(skill).iter().any(|own| own == name) => {
                self.content(&skill.file.with_file_name(name))
            }
            _ => Err(io::Error::new(ErrorKind::NotFound, "it is not among the skill's files")),
        }
    }

    fn content(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.folder.as_ref().ok_or(ErrorKind::NotFound)?.read(path)
    }
}

fn read_router(
    settings: &wyegate_config::Skills,
    folder: &Folder,
) -> Option<(PathBuf, Result<String, String>)> {
    let own = |name| match folder.read(Path::new(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        bytes => Some((settings.folder.join(name), bytes)),
    };
    let (path, bytes) = match &settings.router {
        Some(path) => (path.clone(), folder::read_named(path)),
        None => ROUTER_FILES.into_iter().find_map(own)?,
    };
    let text = bytes.and_then(|bytes| folder::text(&bytes));
    Some((path, text.map_err(|error| folder::describe(&error))))
}

fn diagnostic(file: &Path, (line, message): Fault) -> Diagnostic {
    let position = line.map(|line| Position { line, column: 1 });
    Diagnostic { file: file.components().collect(), position, message }
}
