//! Copies an object of any size inside the server.
//!
//! One request copies at most 5 GB. `object_store` cannot copy a range, so it only signs those requests.

use std::io;
use std::ops::Range;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody};
use object_store::multipart::PartId;
use object_store::path::Path as Key;
use object_store::signer::{SignedUrlOptions, Signer};
use object_store::{ClientConfigKey, ObjectMeta, ObjectStoreExt};
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, HeaderName, HeaderValue};

use super::http::{Connector, field};
use super::upload::{MOST_PIECES, Multipart};
use super::{S3, plain, send};
use crate::network::wait;

/// Far below the limit, because pieces are copied side by side and each must end within a request's time.
const PIECE_BYTES: u64 = 128 << 20;
const PIECES_AT_ONCE: usize = 8;
const PIECE_LIMIT: Duration = Duration::from_secs(600);
const ATTEMPTS: u32 = 6;

pub fn copy(S3 { client, bucket, http, .. }: &S3, from: &ObjectMeta, to: &Key) -> io::Result<()> {
    if from.size <= PIECE_BYTES {
        return send(client.copy(&from.location, to));
    }
    // A server may say nothing until it has copied the piece.
    let patient = http.clone().with_config(ClientConfigKey::ReadTimeout, format!("{}s", PIECE_LIMIT.as_secs()));
    let http = Connector.connect(&patient).map_err(plain)?;
    let multipart = Multipart::begin(client, to)?;
    let source = format!("{bucket}/{}", escaped(from.location.as_ref()));
    let copy = PieceCopy { client, http, source, to, id: &multipart.id };
    let step = PIECE_BYTES.max(from.size.div_ceil(MOST_PIECES));
    let pieces = (0..from.size.div_ceil(step)).map(|at| copy.run(at + 1, at * step..from.size.min((at + 1) * step)));
    let pieces = wait(stream::iter(pieces).buffered(PIECES_AT_ONCE).try_collect())?;
    multipart.complete(pieces)
}

struct PieceCopy<'a> {
    client: &'a AmazonS3,
    http: HttpClient,
    source: String,
    to: &'a Key,
    id: &'a str,
}

impl PieceCopy<'_> {
    async fn run(&self, number: u64, range: Range<u64>) -> io::Result<PartId> {
        for attempt in 1..ATTEMPTS {
            if let Ok(piece) = self.attempt(number, &range).await {
                return Ok(piece);
            }
            tokio::time::sleep(Duration::from_millis(100 << attempt)).await;
        }
        self.attempt(number, &range).await
    }

    async fn attempt(&self, number: u64, range: &Range<u64>) -> io::Result<PartId> {
        let mut options =
            SignedUrlOptions::new().with_query([("partNumber", &*number.to_string()), ("uploadId", self.id)]);
        let range = format!("bytes={}-{}", range.start, range.end - 1);
        for (name, value) in [("x-amz-copy-source", &self.source), ("x-amz-copy-source-range", &range)] {
            let value = HeaderValue::from_str(value).map_err(io::Error::other)?;
            options = options.with_signed_header(HeaderName::from_static(name), value);
        }
        let url = self.client.signed_url_opts(Method::PUT, self.to, PIECE_LIMIT, &options).await.map_err(plain)?;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = Method::PUT;
        *request.uri_mut() = url.as_str().parse().map_err(io::Error::other)?;
        *request.headers_mut() = options.signed_headers;
        request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from(0));
        let answer = self.http.execute(request).await.map_err(io::Error::other)?;
        let body = answer.into_body().bytes().await.map_err(io::Error::other)?;
        let body = String::from_utf8_lossy(&body);
        let Some(content_id) = field(&body, "ETag") else {
            let reason = field(&body, "Message").unwrap_or_else(|| "no reason given".into());
            return Err(io::Error::other(format!("copying it failed: {reason}")));
        };
        Ok(PartId { content_id })
    }
}

fn escaped(key: &str) -> String {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
    key.bytes().map(|byte| if is_safe(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}
