//! Trimmed objects in memory, as compact JSON. Watches fill it for a live cluster; a snapshot fills it once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_engine::inventory::ByNamespace;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

use crate::trim::trim;
use crate::{Address, Json, Kind};

/// One kind, in one namespace or in all.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SectionKey {
    #[serde(flatten)]
    pub kind: Kind,
    pub namespace: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SectionState {
    #[default]
    Syncing,
    Synced,
    Forbidden,
    /// Its CRD is not installed.
    Absent,
    Failed(String),
}

/// By name.
type Objects = ByNamespace<BTreeMap<Arc<str>, Arc<str>>>;

#[derive(Debug, Clone, Default)]
pub struct Section {
    pub state: SectionState,
    /// `None` until it has been listed once; after a later failure the old objects stay.
    /// Copied on write, so that a reader's copy of the cache costs nothing.
    objects: Option<Arc<Objects>>,
}

fn parse(json: &Arc<str>) -> Value {
    serde_json::from_str(json).expect("the cache holds only JSON that it wrote")
}

impl Section {
    pub fn objects(&self) -> Option<impl Iterator<Item = Value>> {
        Some(self.objects.as_ref()?.values().flat_map(BTreeMap::values).map(parse))
    }
}

/// When the cache last changed, as a count of its changes.
#[derive(Debug, Clone, Default)]
pub struct Revisions {
    latest: u64,
    /// Of the last change that may bear on any namespace, such as a new listing.
    everywhere: u64,
    /// What has no namespace is under the empty name.
    namespaces: Arc<BTreeMap<String, u64>>,
    kinds: Arc<BTreeMap<Kind, u64>>,
}

impl Revisions {
    pub fn latest(&self) -> u64 {
        self.latest
    }

    pub(crate) fn of_everything(&self) -> u64 {
        self.everywhere
    }

    pub fn of_kind(&self, kind: &Kind) -> u64 {
        self.kinds.get(kind).copied().unwrap_or_default()
    }

    /// Those in which an object has changed. `None` if anything may have.
    pub fn namespaces_since(&self, revision: u64) -> Option<BTreeSet<String>> {
        let changed = self.namespaces.iter().filter(|(_, changed_at)| **changed_at > revision);
        (self.everywhere <= revision).then(|| changed.map(|(namespace, _)| namespace.clone()).collect())
    }

    fn advance(&mut self, kind: &Kind, namespace: Option<&str>) {
        self.latest += 1;
        Arc::make_mut(&mut self.kinds).insert(kind.clone(), self.latest);
        match namespace {
            Some(namespace) => _ = Arc::make_mut(&mut self.namespaces).insert(namespace.to_owned(), self.latest),
            None => {
                self.everywhere = self.latest;
                self.namespaces = Arc::default();
            }
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Sections(BTreeMap<SectionKey, Section>, Revisions);

impl Sections {
    pub fn revisions(&self) -> &Revisions {
        &self.1
    }
    pub fn iter(&self) -> impl Iterator<Item = (&SectionKey, &Section)> {
        self.0.iter()
    }

    pub fn kinds(&self) -> BTreeSet<&Kind> {
        self.0.keys().map(|key| &key.kind).collect()
    }

    /// The least healthy state among a kind's sections.
    pub fn state(&self, kind: &Kind) -> Option<&SectionState> {
        self.of(kind).map(|section| &section.state).max_by_key(|&state| *state != SectionState::Synced)
    }

    /// `None` unless every section of the kind has been listed.
    pub fn objects<'a>(&'a self, kind: &Kind) -> Option<impl Iterator<Item = Value> + use<'a>> {
        let sections: Vec<_> = self.of(kind).map(Section::objects).collect::<Option<_>>()?;
        (!sections.is_empty()).then(|| sections.into_iter().flatten())
    }

    pub fn object(&self, address: &Address) -> Option<Value> {
        let Address { kind, namespace, name } = address;
        self.of(kind).find_map(|section| section.objects.as_ref()?.get(namespace)?.get(name.as_str())).map(parse)
    }

    /// Those that have been listed, in the namespaces that `is_wanted` picks.
    pub fn objects_where<'a, F: Fn(&str) -> bool>(
        &'a self,
        kind: &Kind,
        is_wanted: F,
    ) -> impl Iterator<Item = Value> + use<'a, F> {
        let namespaces = self.of(kind).flat_map(|section| &section.objects).flat_map(|objects| objects.iter());
        namespaces.filter(move |(name, _)| is_wanted(name)).flat_map(|(_, objects)| objects.values()).map(parse)
    }

    /// The objects with a count whose JSON holds `text`. No other is parsed.
    pub fn objects_mentioning(&self, text: &str) -> Vec<Value> {
        let has_count = |kind: &Kind| *kind == Kind::SCALER || (*kind != Kind::POD && !kind.is_surrounding());
        let listed = self.0.iter().filter(|(key, _)| has_count(&key.kind)).flat_map(|(_, section)| &section.objects);
        let all = listed.flat_map(|objects| objects.values()).flat_map(BTreeMap::values);
        all.filter(|json| json.contains(text)).map(parse).collect()
    }

    /// Those that hold any object, some of them more than once.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.0.values().flat_map(|section| &section.objects).flat_map(|objects| objects.names())
    }

    /// A copy without the objects of other namespaces.
    pub fn within(&self, namespaces: &BTreeSet<String>) -> Self {
        let kept = |all: &Arc<Objects>| {
            let mut kept = Objects::default();
            for namespace in namespaces {
                kept.share(namespace, all);
            }
            Arc::new(kept)
        };
        let narrowed = |key: &SectionKey, section: &Section| match key.kind == Kind::SIZING_RULE {
            true => section.clone(),
            false => Section { state: section.state.clone(), objects: section.objects.as_ref().map(kept) },
        };
        Self(self.0.iter().map(|(key, section)| (key.clone(), narrowed(key, section))).collect(), Revisions::default())
    }

    pub fn count(&self, kind: &Kind) -> usize {
        self.of(kind)
            .filter_map(|section| section.objects.as_ref())
            .flat_map(|all| all.values())
            .map(BTreeMap::len)
            .sum()
    }

    /// Whether every section has been listed or has failed to be.
    pub fn is_settled(&self) -> bool {
        self.0.values().all(|section| section.state != SectionState::Syncing)
    }

    fn of<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = &'a Section> + use<'a> {
        let kind = kind.clone();
        self.0.iter().filter(move |(key, _)| key.kind == kind).map(|(_, section)| section)
    }
}

/// An object as the cache keeps it.
pub struct Trimmed {
    namespace: String,
    name: Arc<str>,
    json: Arc<str>,
}

impl Trimmed {
    pub fn new(kind: &Kind, object: &Value) -> Self {
        // A Namespace is kept among its own objects, since its rules bear on them.
        let namespace = if *kind == Kind::NAMESPACE { object.name() } else { object.namespace() };
        Self { namespace: namespace.into(), name: object.name().into(), json: trim(kind, object).to_string().into() }
    }
}

/// Subscribers are woken only by a change to a field that is kept.
#[derive(Debug, Clone, Default)]
pub struct ObjectCache(watch::Sender<Sections>);

impl ObjectCache {
    pub fn read(&self) -> watch::Ref<'_, Sections> {
        self.0.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Sections> {
        self.0.subscribe()
    }

    /// Waits until nothing is still syncing, and returns a copy.
    pub async fn settled(&self) -> Sections {
        self.subscribe().wait_for(Sections::is_settled).await.expect("the cache holds the sender").clone()
    }

    /// Adds a section that is yet to be listed. False if it was there already.
    pub fn open(&self, key: &SectionKey) -> bool {
        self.0.send_if_modified(|sections| {
            let is_new = !sections.0.contains_key(key);
            if is_new {
                sections.0.insert(key.clone(), Section::default());
                sections.1.advance(&key.kind, None);
            }
            is_new
        })
    }

    pub fn set_state(&self, key: &SectionKey, state: SectionState) {
        self.update(key, None, |section| std::mem::replace(&mut section.state, state) != section.state);
    }

    pub fn replace(&self, key: &SectionKey, listed: Vec<Trimmed>) {
        let mut objects = Objects::default();
        for Trimmed { namespace, name, json } in listed {
            objects.or_default(&namespace).insert(name, json);
        }
        self.0.send_modify(|Sections(sections, revisions)| {
            let section = sections.entry(key.clone()).or_default();
            let is_routine = section.state == SectionState::Synced && key.kind != Kind::SIZING_RULE;
            // A watch that expires is listed again, and nearly all of it is as it was.
            match section.objects.as_ref().filter(|_| is_routine) {
                Some(old) => {
                    let namespaces: BTreeSet<_> = old.names().chain(objects.names()).collect();
                    for namespace in namespaces.into_iter().filter(|name| old.get(name) != objects.get(name)) {
                        revisions.advance(&key.kind, Some(namespace));
                    }
                }
                None => revisions.advance(&key.kind, None),
            }
            *section = Section { state: SectionState::Synced, objects: Some(Arc::new(objects)) };
        });
    }

    pub fn put(&self, key: &SectionKey, Trimmed { namespace, name, json }: Trimmed) {
        self.update(key, Some(&namespace), |section| {
            let objects = Arc::make_mut(section.objects.get_or_insert_default());
            objects.or_default(&namespace).insert(name, json.clone()) != Some(json)
        });
    }

    /// Replaces an object in whichever section holds it.
    pub fn overwrite(&self, object: &Value) {
        let kind = Kind::of(object);
        let Trimmed { namespace, name, json } = Trimmed::new(&kind, object);
        self.0.send_modify(|sections| {
            let lists = sections.0.iter_mut().filter(|(key, _)| key.kind == kind);
            let lists = lists.filter_map(|(_, section)| Arc::make_mut(section.objects.as_mut()?).get_mut(&namespace));
            for old in lists.filter_map(|objects| objects.get_mut(&name)) {
                *old = json.clone();
            }
            sections.1.advance(&kind, Some(&namespace));
        });
    }

    /// The first section of a kind.
    pub fn section_of(&self, kind: &Kind) -> Option<SectionKey> {
        self.read().0.keys().find(|key| key.kind == *kind).cloned()
    }

    pub fn remove(&self, key: &SectionKey, Trimmed { namespace, name, .. }: Trimmed) {
        self.update(key, Some(&namespace), |section| {
            let Some(objects) = section.objects.as_mut().map(Arc::make_mut) else { return false };
            let was_there = objects.get_mut(&namespace).is_some_and(|neighbours| neighbours.remove(&name).is_some());
            if objects.get(&namespace).is_some_and(BTreeMap::is_empty) {
                objects.remove(&namespace);
            }
            was_there
        });
    }

    fn update(&self, key: &SectionKey, namespace: Option<&str>, change: impl FnOnce(&mut Section) -> bool) {
        self.0.send_if_modified(|sections| {
            let section = sections.0.entry(key.clone()).or_default();
            // A kind that becomes readable bears on every namespace, as a SizingRule does.
            let namespace = namespace.filter(|_| section.objects.is_some() && key.kind != Kind::SIZING_RULE);
            let has_changed = change(section);
            if has_changed {
                sections.1.advance(&key.kind, namespace);
            }
            has_changed
        });
    }
}
