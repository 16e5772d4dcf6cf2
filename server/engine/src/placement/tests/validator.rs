//! Judges a plan from a plain description of the cluster, with none of the simulator's code.

use super::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rule {
    None,
    OnePerNode,
    SpreadOverZones,
    OnlyInZone(usize),
    /// A budget that allows no disruption.
    Frozen,
    /// One that allows one at a time.
    Budgeted,
}

#[derive(Debug, Clone)]
pub struct App {
    pub size: (u32, u32),
    pub rule: Rule,
    pub nodes: Vec<usize>,
}

#[derive(Debug, Clone)]
pub struct Case {
    pub nodes: Vec<(u32, u32)>,
    pub apps: Vec<App>,
}

impl Case {
    pub fn world(&self) -> World {
        let mut world = World::of(&self.nodes);
        for (index, App { size, rule, nodes }) in self.apps.iter().enumerate() {
            let name = format!("app{index}");
            for pod in &mut world.add(&name, size.0, size.1, nodes).pods {
                let rules = &mut pod.shape.placement;
                match *rule {
                    Rule::OnePerNode => rules.anti_affinity = vec![apart(&name, HOSTNAME)],
                    Rule::SpreadOverZones => rules.spreads = vec![spread(&name, ZONE)],
                    Rule::OnlyInZone(zone) => rules.nodes.selector = [(ZONE.into(), format!("zone-{zone}"))].into(),
                    _ => {}
                }
            }
            if matches!(rule, Rule::Frozen | Rule::Budgeted) {
                world.budget(&name, u32::from(*rule == Rule::Budgeted));
            }
        }
        world
    }

    /// Whether one more pod of the app may go on the node.
    pub fn admits(&self, app: usize, node: usize) -> bool {
        let App { size, rule, nodes } = &self.apps[app];
        let sizes = self.apps.iter().flat_map(|app| app.nodes.iter().filter(|&&at| at == node).map(|_| app.size));
        let load = sizes.fold(*size, |a, b| (a.0 + b.0, a.1 + b.1));
        let in_zone = |zone: usize| nodes.iter().filter(|&&at| at % 3 == zone).count();
        let obeys = match *rule {
            Rule::OnePerNode => !nodes.contains(&node),
            Rule::SpreadOverZones => (0..self.nodes.len().min(3)).all(|zone| in_zone(node % 3) <= in_zone(zone)),
            Rule::OnlyInZone(zone) => node % 3 == zone,
            _ => true,
        };
        obeys && load.0 <= self.nodes[node].0 && load.1 <= self.nodes[node].1
    }

    /// Makes the moves in their order.
    pub fn validate(mut self, plan: &Plan) -> Result<(), String> {
        let number = |text: &str| text.trim_start_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().unwrap();
        let removed: Vec<_> = plan.removable.iter().map(|name| number(name)).collect();
        let start = self.apps.clone();
        for step in &plan.moves {
            let (app, pod) = step.pod.split_once('-').map(|(app, pod)| (number(app), number(pod))).unwrap();
            let from = start[app].nodes[pod];
            let to = number(&step.to);
            let position =
                self.apps[app].nodes.iter().position(|&at| at == from).ok_or(format!("{step:?} moves twice"))?;
            self.apps[app].nodes.remove(position);
            if self.apps[app].rule == Rule::Frozen
                || !removed.contains(&from)
                || removed.contains(&to)
                || !self.admits(app, to)
            {
                return Err(format!("{step:?} breaks a rule"));
            }
            self.apps[app].nodes.push(to);
        }
        let is_empty = self.apps.iter().flat_map(|app| &app.nodes).all(|node| !removed.contains(node));
        let is_explained = (0..self.nodes.len()).all(|node| {
            removed.contains(&node) != plan.blocked.get(&node_name(node)).is_some_and(|pins| !pins.is_empty())
        });
        if is_empty && is_explained { Ok(()) } else { Err("a pod is left behind, or a node unexplained".into()) }
    }
}
