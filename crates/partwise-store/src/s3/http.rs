//! Stands between `object_store` and the network, and judges each answer by its structure.
//!
//! A copy, the end of a multipart upload and a bulk delete can fail after status 200 was sent, so that only the body
//! tells. `object_store` searches such a body for two error codes: it misses every other error, and takes a key that
//! holds one of those words for a failure.

use std::error::Error as StdError;
use std::io;

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use partwise_base::{Error, ErrorKind, Remedy};
use reqwest::{Method, StatusCode};
use roxmltree::Document;

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Judge(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Judge(HttpClient);

#[async_trait::async_trait]
impl HttpService for Judge {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_copy = request.headers().contains_key("x-amz-copy-source");
        let can_fail_late = is_copy || request.method() == Method::POST;
        let answer = self.0.execute(request).await.map_err(explain_tls)?;
        let is_told_by_body = answer.status() == StatusCode::NOT_FOUND || can_fail_late && answer.status().is_success();
        if !is_told_by_body {
            return Ok(answer);
        }
        let (mut head, body) = answer.into_parts();
        let mut body = String::from_utf8_lossy(&body.bytes().await?).into_owned();
        match field(&body, "Code").as_deref() {
            Some("NoSuchBucket") => return Err(for_good(Error::new(ErrorKind::Io, "there is no such bucket"))),
            _ if head.status == StatusCode::NOT_FOUND => {}
            Some("InternalError" | "SlowDown" | "ServiceUnavailable" | "RequestTimeout") => {
                head.status = StatusCode::SERVICE_UNAVAILABLE;
            }
            Some(_) => head.status = StatusCode::BAD_REQUEST,
            None if is_copy && field(&body, "ETag").is_none() => head.status = StatusCode::BAD_GATEWAY,
            // To an XML parser, this is the same text.
            None => body = body.replace("InternalError", "&#73;nternalError").replace("SlowDown", "&#83;lowDown"),
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// The text of the first element with this tag.
pub fn field(xml: &str, tag: &str) -> Option<String> {
    let document = Document::parse(xml.trim()).ok()?;
    document.descendants().find(|field| field.has_tag_name(tag))?.text().map(String::from)
}

/// `error` and all that lies behind it.
pub fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        // The source of an `io::Error` skips the error that it holds.
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// Trying again cannot mend a failed handshake, and would hide its cause behind a time limit.
fn explain_tls(error: HttpError) -> HttpError {
    let Some(cause) = causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>()).cloned() else {
        return error;
    };
    let advice = match cause {
        rustls::Error::InvalidCertificate(_) => "to trust another authority, name its PEM file in AWS_CA_BUNDLE",
        _ if error.kind() == HttpErrorKind::Connect => "if the server has no TLS, start AWS_ENDPOINT_URL with http://",
        _ => return error,
    };
    for_good(Error::new(ErrorKind::Io, format_args!("TLS failed: {cause}")).advising(Remedy::other(advice)))
}

/// `object_store` does not try again after an error of this kind.
fn for_good(error: Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}
