//! `plimsoll mcp`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use plimsoll_usage::Source;
use rmcp::ServiceExt;

use super::SourceOptions;
use crate::dashboard::Dashboard;
use crate::mcp::Tools;

#[derive(clap::Args)]
pub struct McpOptions {
    /// A running dashboard to pass calls on to. Without one, it reads the cluster itself and proposes nothing
    #[arg(long, env = "PLIMSOLL_URL")]
    url: Option<reqwest::Url>,
    /// A file with an API token for that dashboard
    #[arg(long, env = "PLIMSOLL_TOKEN_FILE", value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    source: SourceOptions,
}

pub async fn run(McpOptions { url, token_file, source }: McpOptions) -> Result<()> {
    let (tools, _background) = match url {
        Some(url) => {
            let token = token_file
                .map(|path| std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display())))
                .transpose()?;
            let url = format!("{}/mcp", url.as_str().trim_end_matches('/').trim_end_matches("/mcp"));
            (Tools::Relayed { url, token: token.map(|token| token.trim().into()) }, None)
        }
        None => {
            let instance = Arc::new(source.open_to_read(None).await?);
            ensure!(
                !matches!(instance.source, Source::Absent),
                "no cluster was found: pass --url, --kubeconfig or --snapshot, or try --demo"
            );
            if !instance.is_live() {
                instance.recompute().await?;
            }
            let dashboard = Arc::new(Dashboard::open_read_only(&instance).await?);
            let background = dashboard.start_reading();
            (Tools::Alone(dashboard), Some(background))
        }
    };
    tools.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
