//! What a node's labels say of its cards, and what a container asks of them.

use plimsoll_model::{GIB, MIB};

use super::{MigCard, MigProfile, Shape, Tally, WHOLE};
use crate::inventory::{Counts, GpuClaim, Node, PodShape};

pub const GPU: &str = "nvidia.com/gpu";
pub const PRODUCT: &str = "nvidia.com/gpu.product";
/// The device plugin's spelling, and those that InstaSlice and DAS rewrite it to.
const SLICE_PREFIXES: [&str; 4] =
    ["nvidia.com/mig-", "org.instaslice/mig-", "instaslice.redhat.com/mig-", "mig.das.com/"];

fn profile_in(resource: &str) -> Option<&str> {
    let name = SLICE_PREFIXES.iter().find_map(|prefix| resource.strip_prefix(prefix))?;
    name.starts_with(|c: char| c.is_ascii_digit()).then(|| name.trim_end_matches(".shared"))
}

pub fn is_gpu_resource(name: &str) -> bool {
    matches!(name.trim_end_matches(".shared"), GPU | "mig.das.com/gpu") || profile_in(name).is_some()
}

pub fn resource_for(profile: Option<&str>) -> String {
    profile.map_or(GPU.into(), |name| format!("{}{name}", SLICE_PREFIXES[0]))
}

/// The GPU resources of which a node has any.
pub fn advertised(allocatable: &Counts) -> Counts {
    let present = allocatable.iter().filter(|&(name, &count)| is_gpu_resource(name) && count > 0.0);
    present.map(|(name, &count)| (name.clone(), count)).collect()
}

impl GpuClaim {
    pub fn profile(&self) -> Option<&str> {
        profile_in(&self.resource)
    }
}

impl PodShape {
    /// What decides which device it gets, however the resource is spelled.
    pub fn devices(&self) -> (Vec<Option<&str>>, Option<&String>) {
        (self.gpus.iter().map(GpuClaim::profile).collect(), self.placement.nodes.selector.get(PRODUCT))
    }
}

#[derive(Debug, Clone)]
pub struct Hardware {
    /// The card's name, without what MIG and sharing add.
    pub product: String,
    /// `None` for a card without MIG.
    pub card: Option<&'static MigCard>,
    /// By the labels, which on a node with MIG on for only some cards may leave out the others.
    pub cards: usize,
    pub is_single: bool,
    pub is_mixed: bool,
    pub is_shared: bool,
    /// The instances that it advertises, by profile name.
    pub slices: Vec<(String, usize)>,
    pub whole: usize,
    /// Usable bytes by profile name, as its driver reports them.
    usable: Vec<(String, f64)>,
}

impl Hardware {
    pub fn of(node: &Node) -> Option<Self> {
        let label = |name: &str| node.label(&format!("nvidia.com/{name}"));
        let number = |name: &str| label(name)?.parse::<u32>().ok().map(|number| number as usize);
        let offers = advertised(&node.extended);
        let named = node.label(PRODUCT).or((!offers.is_empty()).then_some("Unlabelled GPU"))?;
        let unshared = named.trim_end_matches("-SHARED");
        let (product, uniform) = unshared.split_once("-MIG-").map_or((unshared, None), |(a, b)| (a, Some(b)));
        let card = MigCard::named(product).filter(|_| label("mig.capable") != Some("false"));
        // No machine has more, and a mistyped count must not be drawn.
        let units = offers.get(GPU).map_or(0, |&count| count as usize).min(1024);
        let mut slices: Vec<_> = offers
            .iter()
            .filter_map(|(name, &n)| Some((profile_in(name)?.to_owned(), (n as usize).min(1024))))
            .collect();
        slices.extend(uniform.filter(|_| units > 0).map(|name| (name.to_owned(), units)));
        let memory =
            |name: &str| number(&if uniform.is_some() { "gpu.memory".into() } else { format!("mig-{name}.memory") });
        let usable = slices.iter().filter_map(|(name, _)| Some((name.clone(), memory(name)? as f64 * MIB))).collect();
        let on_each = uniform.zip(card).and_then(|(name, card)| Some(card.starts(card.shape_named(name)?).count()));
        Some(Self {
            product: product.into(),
            card,
            cards: number("gpu.count").unwrap_or(units).div_ceil(on_each.unwrap_or(1)).min(64),
            is_single: label("mig.strategy") == Some("single"),
            is_mixed: label("mig.strategy") == Some("mixed"),
            is_shared: named != unshared
                || number("gpu.replicas") > Some(1)
                || label("gpu.sharing-strategy").is_some_and(|strategy| strategy != "none")
                || offers.keys().any(|name| name.ends_with(".shared")),
            slices,
            whole: if uniform.is_some() { 0 } else { units },
            usable,
        })
    }

    /// `None` if it has a profile that is not one of the card's plain ones.
    pub fn tally(&self) -> Option<Tally> {
        let mut tally = Tally::default();
        tally[WHOLE] = self.whole;
        for (name, count) in &self.slices {
            tally[self.card?.shape_named(name).filter(|_| name.ends_with("gb") && !name.contains("c."))?] += count;
        }
        Some(tally)
    }

    /// The profile that a claim gets here. `None` is a whole card.
    pub fn granted<'a>(&'a self, claim: &'a GpuClaim) -> Option<&'a str> {
        claim.profile().or(self.slices.first().filter(|_| self.is_single).map(|(name, _)| name.as_str()))
    }

    /// Drivers differ in their names, so the node's own wins. `None` for a whole card.
    pub fn name_of(&self, shape: Shape) -> Option<&str> {
        let card = self.card.filter(|_| shape != WHOLE)?;
        let mut names = self.slices.iter().map(|(name, _)| name.as_str()).filter(|name| name.ends_with("gb"));
        Some(names.find(|name| card.shape_named(name) == Some(shape)).unwrap_or(card.profile(shape).name))
    }

    /// The card's profiles, with the usable memory that the labels give where they do.
    pub fn profiles(&self) -> Vec<MigProfile> {
        let labelled = |shape| {
            self.usable.iter().find(|(name, _)| Some(&**name) == self.name_of(shape)).map(|(_, bytes)| bytes / GIB)
        };
        let profiles = self.card.into_iter().flat_map(MigCard::profiles).enumerate();
        profiles
            .map(|(shape, mig_profile)| MigProfile {
                usable_gib: labelled(shape).or(mig_profile.usable_gib),
                ..mig_profile
            })
            .collect()
    }

    /// The product label of such a node under `single`.
    pub fn product_with(&self, shape: Shape) -> String {
        self.name_of(shape).map_or(self.product.clone(), |name| format!("{}-MIG-{name}", self.product))
    }
}
