//! Where the objects are: in a real API server, or for a larger cluster in a stand-in that only lists and watches.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use plimsoll_cluster::{Json, Kind};
use plimsoll_end2end::{Cluster, Process, User};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::objects;

const BUILT_IN: [&str; 6] =
    ["/api/v1/", "/apis/apps/", "/apis/batch/", "/apis/autoscaling/", "/apis/policy/", "/apis/storage.k8s.io/"];

pub enum ApiServer {
    Real { cluster: Box<Cluster>, url: String, client: reqwest::blocking::Client },
    StandIn { stored: Arc<watch::Sender<Stored>>, kubeconfig: PathBuf, _folder: Process },
}

#[derive(Default)]
pub struct Stored {
    /// By resource, then by namespace and name.
    objects: HashMap<String, BTreeMap<String, String>>,
    /// A resource version is a place in here.
    events: Vec<(String, String)>,
    is_listed: bool,
}

fn resource_of(object: &Value) -> String {
    format!("{}s", object.kind().to_lowercase())
}

fn collection_of(object: &Value) -> String {
    let version = Kind::of(object).api_version;
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = Some(object.namespace()).filter(|name| !name.is_empty()).map(|name| format!("/namespaces/{name}"));
    format!("/{root}/{version}{}/{}", scope.unwrap_or_default(), resource_of(object))
}

impl ApiServer {
    /// With no controllers, so that the benchmark has the machine.
    pub fn real() -> Self {
        let mut cluster = Box::new(Cluster::start());
        cluster.stand_still();
        let url = cluster.kubectl("config view -o jsonpath={.clusters[0].cluster.server}");
        let client = reqwest::blocking::Client::builder().tls_danger_accept_invalid_certs(true).build().unwrap();
        Self::Real { cluster, url, client }
    }

    pub fn stand_in(runtime: &tokio::runtime::Runtime) -> Self {
        let stored = Arc::new(watch::Sender::default());
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let routes = axum::Router::new().fallback(axum::routing::get(answer)).with_state(stored.clone());
        runtime.spawn(async move { axum::serve(listener, routes).await.unwrap() });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": {"server": server}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox"}}],
        });
        let folder = Process::prepare("api-server");
        let server =
            Self::StandIn { kubeconfig: folder.write("kubeconfig", &config.to_string()), stored, _folder: folder };
        server.create(&objects::namespace("kube-system"));
        server
    }

    pub fn kubeconfig(&self) -> PathBuf {
        match self {
            Self::Real { cluster, .. } => cluster.kubeconfig(User::Admin),
            Self::StandIn { kubeconfig, .. } => kubeconfig.clone(),
        }
    }

    pub fn create(&self, object: &Value) {
        self.send("ADDED", Method::POST, &collection_of(object), object);
        if matches!(self, Self::Real { .. }) && object.get("status").is_some() && object.kind() != "Node" {
            self.update_status(object);
        }
    }

    pub fn update_status(&self, object: &Value) {
        self.send("MODIFIED", Method::PATCH, &format!("{}/{}/status", collection_of(object), object.name()), object);
    }

    pub fn annotate(&self, object: &Value) {
        self.send("MODIFIED", Method::PATCH, &format!("{}/{}", collection_of(object), object.name()), object);
    }

    pub fn delete(&self, object: &Value) {
        let path = format!("{}/{}?gracePeriodSeconds=0", collection_of(object), object.name());
        self.send("DELETED", Method::DELETE, &path, object);
    }

    fn send(&self, event: &str, method: Method, path: &str, object: &Value) {
        match self {
            Self::Real { url, client, .. } => {
                let request = client.request(method.clone(), format!("{url}{path}")).bearer_auth("admin-token");
                let annotations = &object["metadata"]["annotations"];
                let request = match method {
                    Method::POST => request.json(object),
                    Method::PATCH => request
                        .header("content-type", "application/merge-patch+json")
                        .json(&json!({"metadata": {"annotations": annotations}, "status": object["status"]})),
                    _ => request,
                };
                let answer = request.send().unwrap();
                assert!(answer.status().is_success(), "{path}: {}", answer.text().unwrap());
            }
            Self::StandIn { stored, .. } => stored.send_modify(|stored| stored.take_in(event, object.clone())),
        }
    }
}

impl Stored {
    fn take_in(&mut self, event: &str, mut object: Value) {
        object["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
        let (resource, key) = (resource_of(&object), format!("{}/{}", object.namespace(), object.name()));
        let objects = self.objects.entry(resource.clone()).or_default();
        match event {
            "DELETED" => _ = objects.remove(&key),
            _ => _ = objects.insert(key, object.to_string()),
        }
        if self.is_listed {
            self.events.push((resource, format!("{}\n", json!({"type": event, "object": object}))));
        }
    }

    fn list(&self, resource: &str, query: &HashMap<String, String>) -> String {
        // A continued list goes on at the version that it began with.
        let token = query.get("continue").and_then(|token| token.split_once(' '));
        let (version, from) =
            token.map_or((self.events.len().to_string(), ""), |(version, from)| (version.into(), from));
        let mut rest = self.objects.get(resource).into_iter().flat_map(|objects| objects.range(from.to_owned()..));
        let limit = query.get("limit").map_or(usize::MAX, |limit| limit.parse().unwrap());
        let items: Vec<_> = rest.by_ref().take(limit).map(|(_, object)| object.as_str()).collect();
        let metadata =
            json!({"resourceVersion": version, "continue": rest.next().map(|(key, _)| format!("{version} {key}"))});
        format!(r#"{{"metadata": {metadata}, "items": [{}]}}"#, items.join(","))
    }
}

async fn answer(
    State(stored): State<Arc<watch::Sender<Stored>>>,
    Query(query): Query<HashMap<String, String>>,
    uri: Uri,
) -> Response {
    let resource = uri.path().rsplit('/').next().unwrap_or_default().to_owned();
    if uri.path() == "/api/v1" {
        let namespaces =
            json!({"name": "namespaces", "singularName": "", "namespaced": false, "kind": "Namespace", "verbs": []});
        return json!({"groupVersion": "v1", "resources": [namespaces]}).to_string().into_response();
    }
    if !BUILT_IN.iter().any(|group| uri.path().starts_with(group)) {
        let status = json!({"status": "Failure", "reason": "NotFound", "message": "no such resource", "code": 404});
        return (StatusCode::NOT_FOUND, status.to_string()).into_response();
    }
    if resource == "kube-system" {
        return stored.borrow().objects["namespaces"]["/kube-system"].clone().into_response();
    }
    if !query.contains_key("watch") {
        stored.send_if_modified(|stored| !std::mem::replace(&mut stored.is_listed, true));
        return stored.borrow().list(&resource, &query).into_response();
    }
    let start = (stored.subscribe(), resource, query["resourceVersion"].parse::<usize>().unwrap());
    let events = futures::stream::unfold(start, |(mut receiver, resource, seen)| async move {
        let (lines, seen) = {
            let is_own = |(other, _): &&(String, String)| *other == resource;
            let stored =
                receiver.wait_for(|stored| stored.events[seen..].iter().any(|event| is_own(&event))).await.ok()?;
            let lines: String = stored.events[seen..].iter().filter(is_own).map(|(_, line)| line.as_str()).collect();
            (lines, stored.events.len())
        };
        Some((Ok::<_, std::io::Error>(lines), (receiver, resource, seen)))
    });
    Body::from_stream(events).into_response()
}
