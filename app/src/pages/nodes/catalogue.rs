use leptos::prelude::*;
use plimsoll_model::{Discount, InstanceType, NodeQuery, format};

use super::header;
use crate::functions::{ImportCatalogue, SaveDiscount, get_catalogue};
use crate::kit::*;
use crate::live::stored_data;
use crate::urls::use_parsed;

const EXAMPLE: &str = "name,region,vcpu,memory_gib,on_demand_usd_per_hour,spot_usd_per_hour";

#[component]
pub fn CataloguePage() -> impl IntoView {
    let query = use_parsed::<NodeQuery>();
    let catalogue = stored_data(get_catalogue);
    let version = move || Suspend::new(async move { catalogue.await.ok().map(|page| hidden("version", page.version)) });
    let import = server_form::<ImportCatalogue>(view! {
        <Transition>{version}</Transition>
        <label class="field">
            <span>"Choose a CSV file"</span>
            <input type="file" accept=".csv,.tsv,.txt" data-fills="csv" />
        </label>
        <label class="field">
            <span>"Or paste it"</span>
            <textarea class="quantity" name="csv" rows="3" placeholder=EXAMPLE></textarea>
        </label>
        <div class="fields">
            {confirm_button(
                "Import",
                "this catalogue",
                ("built_in", "false".into()),
                "It replaces the whole catalogue, and every node is priced by it.",
            )}
            {confirm_button(
                "Use the built-in table",
                "again",
                ("built_in", "true".into()),
                "An imported catalogue is deleted.",
            )}
        </div>
    });
    view! {
        {header("The instance types and prices that nodes are valued at.")}
        <Transition>
            {move || Suspend::new(async move { catalogue.await.ok().map(|page| discount(page.discount)) })}
        </Transition>
        <Card title="Import">
            <div class="card-body">
                <p class="muted">
                    "An import replaces the whole catalogue, and needs an admin. It takes name, vcpu, memory_mib or \
                    memory_gib, and hourly \
                     on-demand, spot or committed prices. Region, arch, max_pods and gpu_count are optional. An \
                     empty price is unknown, not free."
                </p>
                {import}
            </div>
        </Card>
        <section class="card" aria-label="Catalogue">
            <div class="toolbar">
                {filter_form(
                    "/nodes/prices",
                    move || optional_field("Type or region", "q", "search", query.get().q),
                )}
            </div>
            {loaded(catalogue, table)}
        </section>
    }
}

fn discount(discount: Discount) -> AnyView {
    let form = server_form::<SaveDiscount>(view! {
        <div class="fields">
            {version_field(&discount)} {text_field("Off every price", "percent", format!("{}%", discount.percent))}
            <button class="button">"Save discount"</button>
        </div>
    });
    view! {
        <Card title="Discount">
            <div class="card-body">{form}</div>
        </Card>
    }
    .into_any()
}

fn table(catalogue: plimsoll_model::CataloguePage) -> AnyView {
    let pager = pager(&catalogue.types, "instance type");
    let price = |(value, lender): (Option<f64>, Option<String>)| {
        view! {
            <td class="number">
                {value.map_or("–".into(), |hourly| format::decimal(hourly, 4))}
                <small>{lender.map(|region| format!("estimate, from {region}"))}</small>
            </td>
        }
    };
    let row = move |instance_type: InstanceType| {
        let gpus = (instance_type.gpus > 0).then(|| format!("{} × {}", instance_type.gpus, instance_type.gpu_name));
        let traits: Vec<_> =
            [Some(instance_type.arch), Some(instance_type.region).filter(|region| !region.is_empty()), gpus]
                .into_iter()
                .flatten()
                .collect();
        view! {
            <tr>
                <th scope="row">{instance_type.name} <small>{traits.join(" · ")}</small></th>
                <td>
                    {instance_type.size.describe()}
                    <small>
                        {format!(
                            "{} allocatable; {} pods",
                            instance_type.allocatable.describe(),
                            instance_type.max_pods,
                        )}
                    </small>
                </td>
                {[
                    (instance_type.on_demand, instance_type.borrowed_from),
                    (instance_type.spot, instance_type.spot_borrowed_from),
                    (instance_type.committed, None),
                ]
                    .map(price)
                    .collect_view()}
            </tr>
        }
    };
    view! {
        <p class="evidence muted">
            {format!("In force: {}. Prices are in {} an hour.", catalogue.source, catalogue.currency)}
        </p>
        <Table
            label="Instance types"
            head=headings(&["Type", "Size", "#On-demand", "#Spot", "#Committed"])
        >
            {catalogue.types.items.into_iter().map(row).collect_view()}
        </Table>
        {pager}
    }
    .into_any()
}
