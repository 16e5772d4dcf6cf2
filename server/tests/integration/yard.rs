//! A cluster of a test's own, for tests that cordon and drain.

use plimsoll_end2end::{Cluster, User, eventually};
use serde_json::{Value, json};

use crate::support::*;
use crate::team::{Team, ready};

pub struct Yard(pub Cluster);

impl Yard {
    /// `node-0` and so on, each an m6i.xlarge of 4 cores and 16 GiB in the EKS group `main`, taking turns at two zones.
    pub fn with_nodes(count: usize) -> Self {
        let cluster = Cluster::start();
        let room = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
        let node = |index| {
            let labels = json!({
                "kubernetes.io/hostname": format!("node-{index}"),
                "topology.kubernetes.io/zone": format!("zone-{}", index % 2),
                "eks.amazonaws.com/nodegroup": "main", "node.kubernetes.io/instance-type": "m6i.xlarge",
            });
            let status =
                json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
            json!({
                "apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("node-{index}"), "labels": labels},
                "status": status
            })
        };
        cluster.apply(
            &json!({"apiVersion": "v1", "kind": "List", "items": (0..count).map(node).collect::<Value>()}).to_string(),
        );
        Self(cluster)
    }

    /// A Deployment in `default`, with `extra` merged into its pod template.
    pub fn deploy(&self, name: &str, replicas: usize, millicores: u32, extra: Value) {
        let mut object = Team("default").deployment(name);
        object["spec"]["replicas"] = replicas.into();
        let template = &mut object["spec"]["template"];
        template["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": format!("{millicores}m"), "memory": "256Mi"}});
        json_patch::merge(template, &extra);
        self.0.apply(&object.to_string());
    }

    /// Returns once the budget's controller has counted it.
    pub fn budget(&self, app: &str, unavailable: usize) {
        self.0.kubectl(&format!("create pdb {app} --selector=app={app} --max-unavailable={unavailable}"));
        eventually("the budget is counted", || {
            (self.0.get(&format!("pdb {app}"))["status"]["disruptionsAllowed"] == unavailable).then_some(())
        });
    }

    pub fn source(&self) -> String {
        format!("--kubeconfig={}", self.0.kubeconfig(User::Admin).display())
    }

    pub fn plan(&self) -> Value {
        plimsoll(&format!("nodes --output json {}", self.source())).ok().json()
    }

    pub fn serve(&self, flags: &str) -> Server {
        ready(Server::start(&format!("serve {} {flags}", self.source())))
    }

    pub fn cordoned(&self) -> Vec<String> {
        let nodes =
            self.0.kubectl("get nodes --field-selector=spec.unschedulable=true -o jsonpath={.items[*].metadata.name}");
        nodes.split_whitespace().map(str::to_owned).collect()
    }

    pub fn node_of(&self, app: &str) -> String {
        self.0.kubectl(&format!("get pods -l app={app} -o jsonpath={{.items[0].spec.nodeName}}"))
    }
}
