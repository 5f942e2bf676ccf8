//! The HTTP client that all real drivers share, against servers that misbehave.

use std::rc::Rc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::response::Redirect;
use axum::routing::get;
use futures_util::stream;
use http::{Method, StatusCode};
use nodetide_drivers::clouds::api::{Anonymous, Api, Call, Fault, Reply};
use nodetide_pool::RefusalKind;
use serde_json::json;

use crate::support::serve;

fn read_error(reply: &Reply) -> Fault {
    Fault { refusal: (reply.status == 429).then_some(RefusalKind::Throttled), ..Fault::default() }
}

/// The faults of two requests in a row.
async fn faults(routes: Router, timeout: &str) -> [Fault; 2] {
    let url = serve(routes).await;
    let common = serde_json::from_value(json!({ "image": "i", "timeout": timeout })).unwrap();
    let api = Api::new(&url.parse().unwrap(), &common, Rc::new(Anonymous), read_error).unwrap();
    let request = || api.request(Method::GET, format!("{url}/?key=hunter2"));
    let fault = async || api.json::<Vec<u8>>(Call::new("look", 9, 9.0), request()).await.unwrap_err();
    [fault().await, fault().await]
}

#[tokio::test]
async fn an_endless_a_hanging_a_misshapen_and_a_redirecting_reply_are_unknown_and_show_no_secret() {
    let mebibyte = || Ok::<_, std::io::Error>(Bytes::from(vec![b' '; 1 << 20]));
    for (answer, timeout, expected) in [
        (get(async move || Body::from_stream(stream::repeat_with(mebibyte))), "2m", "larger than 64 MiB"),
        (get(std::future::pending::<()>), "50ms", "timed out"),
        (get(async || r#"[1, "hunter2"]"#), "2m", "look: cannot read the reply at `[1]`"),
        (get(async || Redirect::temporary("/elsewhere")), "2m", "look: HTTP 307"),
    ] {
        let [fault, _] = faults(Router::new().route("/", answer), timeout).await;
        assert!(fault.message.contains(expected) && !fault.message.contains("hunter2"), "{fault}");
        assert_eq!(fault.refusal, None);
    }
}

#[tokio::test]
async fn retry_after_holds_back_the_next_call_of_its_kind_for_at_most_an_hour() {
    for when in ["86400", "Fri, 31 Dec 2100 23:59:59 GMT"] {
        let throttle = get(async move || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", when)]));
        let [first, second] = faults(Router::new().route("/", throttle), "2m").await;
        assert_eq!((first.status, first.retry_after), (429, Some(Duration::from_hours(1))));
        assert_eq!((second.status, second.refusal), (0, Some(RefusalKind::Throttled)), "it was not sent");
    }
}
