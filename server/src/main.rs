#[tokio::main]
async fn main() -> std::process::ExitCode {
    plimsoll::cli::run().await
}
