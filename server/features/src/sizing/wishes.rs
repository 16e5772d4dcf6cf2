//! The advice, as what `plimsoll edit` should put into files.

use plimsoll_changes::Item;
use plimsoll_cluster::{Address, Json, Kind, Sections};
use plimsoll_git::{LiveRelease, Part, Setting, Wish, place};
use plimsoll_model::{AppResult, Basis, Delivery, QuotaAdvice, QuotaLine, WorkloadId};
use plimsoll_usage::Results;
use serde_json::json;

use super::ResizeService;
use super::checking::{Circumstances, work_out};

pub fn live_release(objects: &Sections, address: &Address) -> Option<LiveRelease> {
    let object = objects.object(address)?;
    let by_label = object.label("app.kubernetes.io/instance").or(object.label("release"));
    Some(LiveRelease {
        name: object.annotation("meta.helm.sh/release-name").or(by_label)?.into(),
        namespace: object.annotation("meta.helm.sh/release-namespace").unwrap_or(object.namespace()).into(),
        chart: object.label("helm.sh/chart").or(object.label("chart")).map(str::to_owned),
    })
}

pub fn parts(item: &Item) -> Vec<Part> {
    let hpa = item.hpa().map(|edit| Part::Hpa(Box::new(edit.clone())));
    [Part::resources(&item.target, item.containers())].into_iter().chain(hpa).collect()
}

fn refusal(results: &Results, basis: Basis, item: &Item) -> Option<String> {
    let changes_anything = item.edits().next().is_some() || item.hpa().is_some();
    if let Some(why) = super::why_exempt(results, &item.workload) {
        Some(why)
    } else if changes_anything {
        item.blocker().map(|review| review.message.clone())
    } else {
        results.row(&item.workload, basis)?.declined.as_ref().map(|notice| notice.message.clone())
    }
}

impl ResizeService {
    /// One for each workload that a change could resize. The cluster must be read-only, so that no flag is drafted.
    pub async fn wishes(&self, basis: Basis) -> AppResult<Vec<Wish>> {
        let results = self.instance.results()?;
        let (mut items, _) = self.draft_items(&results, results.ids().cloned().collect(), basis).await?;
        items.iter_mut().for_each(|item| item.delivery = Delivery::Export);
        let mut without_hpas = items.clone();
        without_hpas.iter_mut().for_each(|item| item.choose(true));
        for items in [&mut items, &mut without_hpas] {
            work_out(&results.inventory, &results, items.iter_mut(), Circumstances::of_export(basis.term));
        }
        let objects = self.instance.cache.read();
        let wish = |(item, alone): (&Item, &Item)| {
            let is_worth_it = item.hpa().is_some() && alone.edits().next().is_some() && alone.blocker().is_none();
            Wish {
                object: item.target.id.clone(),
                release: live_release(&objects, &Address::from(&item.target)),
                choices: [parts(item)].into_iter().chain(is_worth_it.then(|| parts(alone))).collect(),
                refusal: refusal(&results, basis, item),
            }
        };
        Ok(items.iter().zip(&without_hpas).map(wish).collect())
    }

    /// For the entries that each ResourceQuota has. A rollout needs room for the old requests and for the new.
    pub fn quota_wishes(&self, advice: &[QuotaAdvice]) -> Vec<Wish> {
        let objects = self.instance.cache.read();
        let mut wishes = Vec::new();
        for QuotaAdvice { namespace, quotas, .. } in advice {
            for quota in quotas {
                let address = Address { kind: Kind::QUOTA, namespace: namespace.clone(), name: quota.name.clone() };
                let Some(live) = objects.object(&address) else { continue };
                let setting = |today: &QuotaLine| {
                    let sized = quota.after_sizing.iter().filter(|sized| sized.entry == today.entry);
                    let larger = sized.chain([today]).max_by(|a, b| a.hard.total_cmp(&b.hard))?;
                    Some(Setting {
                        place: place::keys(["spec", "hard", &today.entry]),
                        name: today.entry.clone(),
                        before: live["spec"]["hard"].get(&today.entry)?.clone(),
                        after: json!(larger.quantity),
                    })
                };
                let object = WorkloadId::new(namespace, "ResourceQuota", &quota.name);
                let part = Part::Fields(object.clone(), quota.today.iter().filter_map(setting).collect());
                let release = live_release(&objects, &address);
                wishes.push(Wish { object, release, choices: vec![vec![part]], refusal: None });
            }
        }
        wishes
    }
}
