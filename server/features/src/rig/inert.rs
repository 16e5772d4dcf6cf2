//! A cluster that keeps whole objects and runs no controller, so that a test plays each one's part.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use plimsoll_cluster::resources::Replicas;
use plimsoll_cluster::{Address, Cluster, ClusterError, ClusterResult, Json, Kind, Trimmed, Write};
use plimsoll_usage::Instance;
use serde_json::{Value, json};

#[derive(Default)]
struct State {
    objects: Vec<Value>,
    /// The names of the objects that were patched, created or evicted.
    written: Vec<String>,
    failing: Option<(String, MakeError)>,
}

type MakeError = fn(String) -> ClusterError;

pub struct InertCluster {
    instance: Arc<Instance>,
    state: Mutex<State>,
}

impl InertCluster {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self { instance, state: Mutex::default() }
    }

    /// As another writer would. The cache follows at once.
    pub fn put(&self, object: Value) {
        let kind = Kind::of(&object);
        if let Some(section) = self.instance.cache.section_of(&kind) {
            self.instance.cache.put(&section, Trimmed::new(&kind, &object));
        }
        let objects = &mut self.state.lock().unwrap().objects;
        objects.retain(|other| Address::of(other) != Address::of(&object));
        objects.push(object);
    }

    pub fn edit(&self, kind: Kind, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut object = self.named(kind, name).unwrap();
        edit(&mut object);
        self.put(object);
    }

    pub fn remove(&self, kind: Kind, name: &str) {
        let object = self.named(kind.clone(), name).unwrap();
        if let Some(section) = self.instance.cache.section_of(&kind) {
            self.instance.cache.remove(&section, Trimmed::new(&kind, &object));
        }
        self.state.lock().unwrap().objects.retain(|other| *other != object);
    }

    pub fn all(&self, kind: Kind) -> Vec<Value> {
        self.state.lock().unwrap().objects.iter().filter(|object| Kind::of(object) == kind).cloned().collect()
    }

    pub fn named(&self, kind: Kind, name: &str) -> Option<Value> {
        self.all(kind).into_iter().find(|object| object.name() == name)
    }

    /// Since this was last asked.
    pub fn take_written(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().written)
    }

    /// The next real write to an object of this name fails.
    pub fn fail_once(&self, name: &str, error: fn(String) -> ClusterError) {
        self.state.lock().unwrap().failing = Some((name.into(), error));
    }

    fn write(&self, object: Value, write: Write) -> ClusterResult<Value> {
        if write == Write::DryRun || Kind::of(&object) == Kind::EVENT {
            return Ok(object);
        }
        if let Some((name, error)) = self.state.lock().unwrap().failing.take_if(|(name, _)| name == object.name()) {
            return Err(error(name));
        }
        self.state.lock().unwrap().written.push(object.name().into());
        self.put(object.clone());
        Ok(object)
    }
}

#[async_trait]
impl Cluster for InertCluster {
    fn is_read_only(&self) -> bool {
        false
    }

    async fn get(&self, address: &Address) -> ClusterResult<Option<Value>> {
        Ok(self.named(address.kind.clone(), &address.name))
    }

    async fn patch(&self, address: &Address, patch: json_patch::Patch, write: Write) -> ClusterResult<Value> {
        let mut object = self.get(address).await?.ok_or(ClusterError::Conflict)?;
        let mut patched = if write == Write::Scale { self.scale(address).await? } else { object.clone() };
        json_patch::patch(&mut patched, &patch).map_err(|cause| ClusterError::Refused(cause.to_string()))?;
        match write {
            Write::Scale => object["spec"]["replicas"] = patched.spec::<Replicas>().replicas.into(),
            _ => object = patched,
        }
        self.write(object, write)
    }

    async fn create(&self, mut object: Value, write: Write) -> ClusterResult<Value> {
        object["metadata"]["uid"] = object.name().into();
        self.write(object, write)
    }

    async fn delete(&self, object: &Value) -> ClusterResult<()> {
        self.remove(Kind::of(object), object.name());
        Ok(())
    }

    async fn evict(&self, pod: &Address, _: &str) -> ClusterResult<()> {
        self.state.lock().unwrap().written.push(pod.name.clone());
        self.remove(Kind::POD, &pod.name);
        Ok(())
    }

    async fn list(&self, kind: &Kind, _: Option<&str>) -> ClusterResult<Vec<Value>> {
        Ok(self.all(kind.clone()))
    }

    /// Every controller selects its pods by the label `app`, which is its name.
    async fn scale(&self, address: &Address) -> ClusterResult<Value> {
        let object = self.get(address).await?.ok_or(ClusterError::Conflict)?;
        let selector = format!("app={}", address.name);
        let status = json!({"replicas": self.pods(&address.namespace, &selector).await?.len(), "selector": selector});
        Ok(json!({"metadata": {}, "spec": {"replicas": object.spec::<Replicas>().replicas}, "status": status}))
    }

    async fn pods(&self, _: &str, selector: &str) -> ClusterResult<Vec<Value>> {
        let (key, value) = selector.split_once('=').unwrap();
        Ok(self.all(Kind::POD).into_iter().filter(|pod| pod.label(key) == Some(value)).collect())
    }
}
