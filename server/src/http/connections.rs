//! Accepts connections. `axum::serve` sets no timer, so it would hold a silent one for ever.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// How long a client may take over a request's head, or stall in its body. Answers have no limit.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Serves until `stopping`, and then until the requests under way are answered.
pub async fn serve(
    mut listener: TcpListener,
    routes: Router,
    stopping: impl Future<Output = ()> + Clone + Send + 'static,
) {
    // Builds the handlers once, not for each request.
    let routes: Router = routes.with_state(());
    let mut connections = JoinSet::new();
    let mut stopped = pin!(stopping.clone());
    loop {
        let (stream, peer) = tokio::select! {
            // Unlike tokio's own, this waits out a lack of file descriptors.
            accepted = Listener::accept(&mut listener) => accepted,
            () = &mut stopped => break,
        };
        while connections.try_join_next().is_some() {}
        let routes = TowerToHyperService::new(routes.clone());
        let stopping = stopping.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            routes.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .serve_connection(TokioIo::new(stream), service);
        connections.spawn(async move {
            let mut connection = pin!(connection);
            tokio::select! {
                _ = connection.as_mut() => return,
                () = stopping => {}
            }
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        });
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}
