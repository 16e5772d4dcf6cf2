//! An experiment's VPA, from its creation to its deletion. The engine tests the numbers in it.

use std::sync::Arc;

use clap::Parser;
use plimsoll_cluster::Kind;
use plimsoll_model::{AutomationPause, Experiment, Mode, Standing, UsageSource, WorkloadId};
use plimsoll_store::Batch;
use serde_json::json;

use super::record::VpaState;
use super::{AutomationOptions, Recommender, VpaSite};
use crate::ownership::Installation;
use crate::rig::{InertCluster, Rig};
use crate::vpa::{IN_PLACE, Vpa};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    automation: AutomationOptions,
}

struct Case {
    rig: Rig,
    cluster: Arc<InertCluster>,
    recommender: Recommender,
}

impl Case {
    async fn new() -> Self {
        let (rig, cluster) = Rig::inert().await;
        let installation = Arc::new(Installation::open(&rig.instance.store).await.unwrap());
        let site = VpaSite::new(cluster.clone(), Flags::parse_from(["plimsoll"]).automation, installation);
        let recommender = Recommender::new(rig.instance.clone(), Arc::new(site), rig.resizing.clone(), Arc::default());
        Self { rig, cluster, recommender }
    }

    async fn set_mode(&self, mode: Mode) {
        let now = self.rig.instance.clock.moment();
        let experiment = Experiment {
            id: 1,
            name: "web".into(),
            subject: WorkloadId::new("shop", "Deployment", "web"),
            source: UsageSource::Collected,
            mode,
            settings: Default::default(),
            version: 1,
            change: None,
            author: "author".into(),
            created_at: now.clone(),
            updated_at: now,
        };
        self.rig.instance.store.commit(Batch::default().put(&experiment)).await.unwrap();
    }

    /// The update mode of each VPA afterwards.
    async fn pass(&self) -> Vec<String> {
        self.recommender.pass().await.unwrap();
        self.cluster.all(Kind::VPA).into_iter().map(|vpa| Vpa::new(vpa).update_mode().to_owned()).collect()
    }

    async fn standing(&self) -> Standing {
        self.rig.instance.store.get::<VpaState>("1").await.unwrap().unwrap().situation.standing
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_vpa_follows_the_mode_and_is_not_written_while_nothing_changes() {
    let case = Case::new().await;
    for (mode, expected) in
        [(Mode::Monitor, &[][..]), (Mode::Auto, &[IN_PLACE]), (Mode::Recreate, &["Recreate"]), (Mode::Monitor, &[])]
    {
        case.set_mode(mode).await;
        assert_eq!(case.pass().await, expected);
        case.cluster.take_written();
        case.pass().await;
        assert!(case.cluster.take_written().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_leaves_running_pods_alone_until_it_ends() {
    let case = Case::new().await;
    case.set_mode(Mode::Auto).await;
    for (paused, expected) in [(false, IN_PLACE), (true, "Initial"), (false, IN_PLACE)] {
        let pause = AutomationPause { paused, freezes: Vec::new() };
        case.rig.instance.store.commit(Batch::default().put(&pause)).await.unwrap();
        assert_eq!(case.pass().await, [expected]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn another_vpa_on_the_workload_blocks_the_experiment_until_it_goes() {
    let case = Case::new().await;
    let spec = json!({"targetRef": {"kind": "Deployment", "name": "web"}, "updatePolicy": {"updateMode": "Auto"}});
    let metadata = json!({"name": "theirs", "namespace": "shop"});
    case.cluster
        .put(json!({"apiVersion": Kind::VPA.api_version, "kind": Kind::VPA.kind, "metadata": metadata, "spec": spec}));
    case.set_mode(Mode::Auto).await;
    assert_eq!(case.pass().await, ["Auto"]);
    assert_eq!(case.standing().await, Standing::Blocked);

    case.cluster.remove(Kind::VPA, "theirs");
    assert_eq!(case.pass().await, [IN_PLACE]);
}
