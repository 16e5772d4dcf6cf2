//! The checklist for moving from Cluster Autoscaler to Karpenter.

use plimsoll_changes::yaml;

use super::what_if::Answer;

pub fn checklist(cluster: &str, answer: &Answer) -> String {
    let pools = answer.old_groups.keys().filter_map(|name| answer.node_pools.get(name)).map(yaml).collect::<Vec<_>>();
    let pools = match pools.join("---\n") {
        none if none.is_empty() => "No group outside Karpenter has pods to move.\n".into(),
        manifests => format!("````yaml\n{manifests}````\n"),
    };
    let groups: String =
        answer.old_groups.iter().map(|(name, nodes)| format!("- [ ] `{name}`: {}\n", nodes.join(", "))).collect();
    let shown = answer.shown.pools.iter().filter(|pool| answer.old_groups.contains_key(&pool.pool));
    let kept: String = shown.flat_map(|pool| &pool.kept).map(|why| format!("- [ ] {why}\n")).collect();
    let kept = if kept.is_empty() {
        kept
    } else {
        format!("\nThe new pools do not cover these nodes. Settle each first.\n\n{kept}")
    };
    format!(
        "# Moving {cluster} from Cluster Autoscaler to Karpenter

Keep to this order. Up to step 5, starting Cluster Autoscaler again and deleting the NodePools undoes everything.

## 1. Keep a fixed group for Karpenter itself

- [ ] Choose or create a node group of at least two nodes, in two zones, with its minimum equal to its maximum.
- [ ] Tie Karpenter and cluster DNS to it by node affinity. Karpenter must not run on a node that it manages.

## 2. Install Karpenter

- [ ] Give it its cloud permissions, tag the subnets and security groups, and set up the interruption queue for spot.
- [ ] Install its CRDs and controller, and create the node class that the NodePools below name.

## 3. Stop Cluster Autoscaler

- [ ] `kubectl -n kube-system scale deployment/cluster-autoscaler --replicas=0`. Two autoscalers buy nodes for the \
    same pods.

## 4. Add the NodePools

- [ ] Do this straight after step 3: until then nothing adds nodes. Apply them, or propose them on the what-if page.
- [ ] Check that each is Ready, and that a test pod which fits no node gets a new one.

{pools}
## 5. Drain the old groups gradually

Karpenter ignores `safe-to-evict`: annotate pods that must not move with `karpenter.sh/do-not-disrupt`. Cordon one \
    group,
then drain a node or two at a time, and wait for the pods to be ready in between. Leave out the group from step 1.

{groups}{kept}
## 6. Delete the old groups

- [ ] Scale each emptied group to zero, and delete it after a few quiet days.
- [ ] Uninstall Cluster Autoscaler, and remove its cloud permissions.
"
    )
}
