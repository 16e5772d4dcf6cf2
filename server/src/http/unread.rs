//! Lets a client read an answer that came before its whole body was sent, as most refusals do.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONNECTION, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use futures::stream::{self, FusedStream};
use futures::{StreamExt, future};

const LINGER: Duration = Duration::from_secs(5);

/// Closing a socket with unread bytes resets it, which can cost the client this answer or its next request. So the rest
/// is read and thrown away while the answer goes out, and the answer says that the connection ends.
pub async fn discard_the_rest(request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let (head, body) = request.into_parts();
    let body = Arc::new(Mutex::new(body.into_data_stream().fuse()));
    let reader = || {
        let body = body.clone();
        stream::poll_fn(move |context| body.lock().expect("reading does not panic").poll_next_unpin(context))
    };
    let mut response = next.run(Request::from_parts(head, Body::from_stream(reader()))).await;
    if !body.lock().expect("reading does not panic").is_terminated() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        tokio::spawn(tokio::time::timeout(LINGER, reader().all(|chunk| future::ready(chunk.is_ok()))));
    }
    response
}
