//! Each workload's usage against the change's values. It loads apart from the change, which is asked for more often.

use leptos::prelude::*;
use plimsoll_model::{AppResult, ItemUsage, ItemView};

use crate::functions::get_change_usage;
use crate::kit::*;
use crate::live::page_data;

/// The others' charts are drawn when they are opened.
const OPEN_AT_FIRST: usize = 3;

#[derive(Clone, Copy)]
pub struct Usage(Resource<AppResult<Vec<ItemUsage>>>);

impl Usage {
    pub fn of(id: Memo<u64>) -> Self {
        Self(page_data(move |search| get_change_usage(id.get_untracked(), search)))
    }

    pub fn refetch(self) {
        self.0.refetch();
    }

    pub fn section(self, index: usize, item: &ItemView) -> AnyView {
        if item.edits().next().is_none() {
            return ().into_any();
        }
        let workload = StoredValue::new(item.workload.clone());
        let content = loaded(self.0, move |all: Vec<ItemUsage>| {
            let workload = workload.try_get_value();
            all.into_iter().find(|usage| Some(&usage.workload) == workload.as_ref()).map(body)
        });
        view! {
            <details open={index < OPEN_AT_FIRST}>
                <summary>"Usage against the old and new values"</summary>
                {content}
            </details>
        }
        .into_any()
    }
}

fn body(ItemUsage { charts, before_and_after, .. }: ItemUsage) -> AnyView {
    if charts.is_empty() {
        return empty_state("No usage", "Nothing was measured that these values could be set against.");
    }
    let figure = |(caption, drawing)| {
        view! {
            <figure>
                <figcaption>{caption}</figcaption>
                {chart(drawing)}
            </figure>
        }
    };
    let rows = before_and_after.into_iter().map(Vec::from).collect();
    view! {
        <div class="charts even">{charts.into_iter().map(figure).collect_view()}</div>
        {text_table("Before and after", &["Busiest pod", "#Before the write", "#Since"], rows)}
    }
    .into_any()
}
