//! Requests and replies, whole, so that a dialect is one plain function and every exchange can be kept.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Json, Response};
use reqwest::Url;
use serde_json::{Value, json};

pub struct Request {
    pub method: Method,
    pub url: Url,
    headers: HeaderMap,
    pub body: String,
    pub arrived: Instant,
}

impl Request {
    pub fn new(method: Method, uri: Uri, headers: HeaderMap, body: String) -> Self {
        let url = format!("http://{}{uri}", headers["host"].to_str().unwrap()).parse().unwrap();
        Self { method, url, headers, body, arrived: Instant::now() }
    }

    pub fn path(&self) -> Vec<&str> {
        self.url.path_segments().unwrap().collect()
    }

    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// From the query, or from a form.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut form = self.url.clone();
        form.set_query(Some(&self.body).filter(|body| !body.starts_with('{')).map(String::as_str));
        self.url
            .query_pairs()
            .chain(form.query_pairs())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn token(&self) -> &str {
        self.header("x-auth-token")
            .or_else(|| self.header("authorization")?.strip_prefix("Bearer "))
            .unwrap_or_default()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// As the validators read it.
    pub fn exchange(&self, reply: &Reply) -> Value {
        let headers: BTreeMap<_, _> =
            self.headers.keys().map(|name| (name.as_str(), self.header(name.as_str()))).collect();
        json!({
            "method": self.method.as_str(), "url": self.url.as_str(), "headers": headers, "request": self.json(),
            "status": reply.status, "reply": reply.body,
        })
    }
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    headers: Vec<(&'static str, String)>,
    /// Null for none.
    pub body: Value,
}

impl Reply {
    /// Members that are null are left out, as the clouds do.
    pub fn new(status: u16, mut body: Value) -> Self {
        drop_nulls(&mut body);
        Self { status, headers: Vec::new(), body }
    }

    pub fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let head = (StatusCode::from_u16(self.status).unwrap(), AppendHeaders(self.headers));
        if self.body.is_null() {
            (head.0, head.1, ()).into_response()
        } else {
            (head.0, head.1, Json(self.body)).into_response()
        }
    }
}
