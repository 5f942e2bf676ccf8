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
    let common = serde_json::from_value(json!({ "timeout": timeout })).unwrap();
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

/// Serves one empty reply over TLS to each who asks, with a certificate from a plain `openssl req -x509`.
#[tokio::test]
async fn a_self_signed_certificate_is_trusted_only_from_the_ca_file_and_for_its_own_name() {
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};

    let folder = tempfile::tempdir().unwrap();
    for name in ["own", "other"] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        );
        let made = std::process::Command::new("openssl").args(arguments.split(' ')).current_dir(&folder).output();
        assert!(made.unwrap().status.success());
    }
    let certificate = CertificateDer::from_pem_file(folder.path().join("own.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(folder.path().join("own.key")).unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let (config, listener) =
        (std::sync::Arc::new(config.unwrap()), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut stream =
                rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket.unwrap());
            if std::io::Read::read(&mut stream, &mut [0; 4096]).is_ok() {
                std::io::Write::write_all(&mut stream, b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
            }
        }
    });
    for (file, host, is_trusted) in
        [("own.pem", "127.0.0.1", true), ("other.pem", "127.0.0.1", false), ("own.pem", "localhost", false)]
    {
        let url: reqwest::Url = format!("https://{host}:{port}").parse().unwrap();
        let common = serde_json::from_value(serde_json::json!({ "ca_file": folder.path().join(file) })).unwrap();
        let api = Api::new(&url, &common, Rc::new(Anonymous), |_| Fault::default()).unwrap();
        let reply = api.send(Call::new("read", 9, 9.0), api.request(Method::GET, url)).await.map(drop);
        assert!(
            reply.as_ref().map_or_else(|fault| !is_trusted && fault.message.contains("certificate"), |()| is_trusted),
            "{reply:?}"
        );
    }
}
