use leptos::prelude::*;
use plimsoll_model::AppError;

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    plimsoll_model::{SnoozeRequest, WorkloadId},
};

#[server(prefix = "/fn", endpoint = "snoozes/add")]
pub async fn snooze_advice(workload: String, reason: String, days: u32) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let request = SnoozeRequest { workload: WorkloadId::from_key(&workload), reason, days };
    services.snoozing.snooze(&caller, request).await.map(|_| Done::saying("Snoozed."))
}

#[server(prefix = "/fn", endpoint = "snoozes/end")]
pub async fn end_snooze(workload: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.snoozing.end(&caller, &WorkloadId::from_key(&workload)).await?;
    Ok(Done::saying("The advice is back."))
}
