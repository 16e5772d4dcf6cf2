//! Usage is tied to its cluster. The contexts of all test clusters have one name.

use plimsoll_end2end::{Cluster, User};

use crate::support::*;

const FOREIGN_DATA: &str = "belongs to another cluster";

#[test]
fn another_clusters_prometheus_and_database_are_refused_until_the_data_is_adopted() {
    let other = Cluster::start();
    other.add_node("node", "pool", 8, 16);
    other.kubectl("create namespace shop");
    other.kubectl("create deployment web -n shop --image=app --replicas=2");
    other.wait_for_pods("shop", 2);
    let flags = |cluster: &Cluster, user: User| {
        format!("--kubeconfig={} -n shop --prometheus-url={}", cluster.kubeconfig(user).display(), PROMETHEUS.url)
    };

    let mismatched = flags(&other, User::Admin);
    assert!(scan(&mismatched).fails_with("pods that this cluster does not have").web().is_null());
    assert_eq!(plimsoll(&format!("doctor -o json {mismatched}")).check("Same cluster")["verdict"], "failed");

    for cluster in [&*CLUSTER, &other] {
        let resources = "pods,replicasets,deployments,statefulsets,hpa";
        cluster.kubectl(&format!("create role tenant -n shop --verb=get,list,watch --resource={resources}"));
        cluster.kubectl("create rolebinding tenant -n shop --role=tenant --user=tenant");
    }
    // The tenant may not read kube-system.
    for user in [User::Admin, User::Named("tenant")] {
        let database = Database::new();
        let [ours, theirs] =
            [&*CLUSTER, &other].map(|cluster| format!("{} --database {}", flags(cluster, user), database.url));
        scan(&ours).ok();
        scan(&theirs).fails_with(FOREIGN_DATA);
        plimsoll(&format!("history adopt {theirs}")).ok();
        assert!(!scan(&theirs).stderr.contains(FOREIGN_DATA));
        scan(&ours).fails_with(FOREIGN_DATA);
    }
}
