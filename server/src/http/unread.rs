//! Lets a client read an answer that came before its whole body was sent, as most refusals do.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONNECTION, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use futures::stream::{self, BoxStream, FusedStream};
use futures::{StreamExt, future};
use tokio::time::{Instant, timeout};

use super::connections::PATIENCE;

const LINGER: Duration = Duration::from_secs(5);

/// Closing a socket with unread bytes resets it, which can cost the client this answer or its next request. So the rest
/// is read and thrown away while the answer goes out, and the answer says that the connection ends.
pub async fn discard_the_rest(request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let (head, body) = request.into_parts();
    let body = Arc::new(Mutex::new(unless_stalled(body).fuse()));
    let reader = || {
        let body = body.clone();
        stream::poll_fn(move |context| body.lock().expect("reading does not panic").poll_next_unpin(context))
    };
    let mut response = next.run(Request::from_parts(head, Body::from_stream(reader()))).await;
    if !body.lock().expect("reading does not panic").is_terminated() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        tokio::spawn(timeout(LINGER, reader().all(|chunk| future::ready(chunk.is_ok()))));
    }
    response
}

/// Waiting uses patience up, and each byte earns a millisecond back. So a slow upload goes on, and a trickle does not.
fn unless_stalled(body: Body) -> BoxStream<'static, Result<Bytes, axum::Error>> {
    let chunks = stream::try_unfold((body.into_data_stream(), PATIENCE), |(mut body, patience)| async move {
        let started = Instant::now();
        match timeout(patience, body.next()).await {
            Ok(Some(Ok(chunk))) => {
                let left = patience.saturating_sub(started.elapsed()) + Duration::from_millis(chunk.len() as u64);
                Ok(Some((chunk, (body, left.min(PATIENCE)))))
            }
            Ok(None) => Ok(None),
            Ok(Some(Err(error))) => Err(error),
            Err(_) => Err(axum::Error::new("the rest of the request did not come")),
        }
    });
    chunks.boxed()
}
