use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, BufferDetail, BufferList, BufferPreview};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::{asking, proposed},
    crate::urls::{parse, parse_query},
};

#[server(prefix = "/fn", endpoint = "buffers/list", input = GetUrl)]
pub async fn list_buffers(search: String) -> Result<BufferList, AppError> {
    let (services, caller) = asking()?;
    let query = parse_query(&search)?;
    Ok(services.buffers.list(&services.teams.narrow(&caller, &query.team), query.page))
}

#[server(prefix = "/fn", endpoint = "buffers/get", input = GetUrl)]
pub async fn get_buffer(namespace: String, name: String) -> Result<BufferDetail, AppError> {
    let (services, caller) = asking()?;
    services.buffers.get(&caller, &namespace, &name).await
}

/// Nothing while the form is empty. The inner error is what is wrong with it.
#[server(prefix = "/fn", endpoint = "buffers/preview", input = GetUrl)]
pub async fn preview_buffer(search: String) -> Result<Option<Result<BufferPreview, AppError>>, AppError> {
    let (services, caller) = asking()?;
    let form = parse(&search)?;
    if form == Default::default() {
        return Ok(None);
    }
    match services.buffers.preview(&caller, &form).await {
        Err(error @ (AppError::Invalid(_) | AppError::InvalidField { .. })) => Ok(Some(Err(error))),
        previewed => Ok(Some(Ok(previewed?))),
    }
}

#[server(prefix = "/fn", endpoint = "buffers/propose")]
pub async fn propose_buffer(search: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.buffers.propose(&caller, &parse(&search)?).await.map(proposed)
}

#[server(prefix = "/fn", endpoint = "buffers/delete")]
pub async fn delete_buffer(namespace: String, name: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.buffers.propose_deletion(&caller, &namespace, &name).await.map(proposed)
}
