//! The flags of the HTTP server, which the services need too: links start with the base path.

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpOptions {
    /// Serve everything under this path, as in /plimsoll
    #[arg(long, env = "PLIMSOLL_BASE_PATH", value_name = "PATH", default_value = "/", value_parser = base_path)]
    pub base_path: String,
    /// Answer to this host name too. Without sign-in, only localhost and IP addresses are answered
    #[arg(long, env = "PLIMSOLL_ALLOW_HOST", value_name = "HOST", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// The most requests a second from one address
    #[arg(
        long, env = "PLIMSOLL_RATE_LIMIT", value_name = "COUNT", default_value_t = 2000,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    pub rate_limit: u32,
    /// The most workloads, and nodes, that get series of their own on a replica's /metrics
    #[arg(long, env = "PLIMSOLL_METRICS_LIMIT", value_name = "COUNT", default_value_t = 1000)]
    pub metrics_limit: usize,
}

fn base_path(text: &str) -> Result<String, String> {
    let segments = || text.trim().split('/').filter(|segment| !segment.is_empty());
    let is_plain = |segment: &str| {
        !segment.starts_with('.') && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~".contains(c))
    };
    match segments().all(is_plain) {
        true => Ok(segments().map(|segment| format!("/{segment}")).collect()),
        false => Err("use letters, digits, - _ . ~ and /, as in /tools/plimsoll".into()),
    }
}
