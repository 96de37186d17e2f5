//! Turns the `AWS_*` variables into a client's settings. The instance metadata service is used only on request.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting, AwsCredential};
use object_store::{ClientConfigKey, StaticCredentialProvider};
use reqwest::Url;

use crate::network::misuse;

/// The settings, and what messages call the server.
pub fn read(bucket: &str, variables: &BTreeMap<String, String>) -> io::Result<(AmazonS3Builder, String)> {
    let is_name = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) || !is_name(bucket) {
        return Err(misuse("it does not name a bucket, as s3://BUCKET/KEY does"));
    }
    // The default of 30 seconds for a whole request is too short for a large part on a slow line.
    let mut builder = AmazonS3Builder::new()
        .with_config(Setting::Client(ClientConfigKey::Timeout), "15m")
        .with_config(Setting::Client(ClientConfigKey::ReadTimeout), "2m")
        .with_allow_http(true);
    for (name, value) in variables.iter().filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()) {
        let Ok(setting) = name.to_ascii_lowercase().parse() else { continue };
        // The client panics on text that it cannot put in a request.
        let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"<>`".contains(&byte));
        let problem = match setting {
            Setting::Endpoint | Setting::S3Endpoint
                if !is_plain || !value.starts_with("http") || !value.contains("://") || Url::parse(value).is_err() =>
            {
                "is not an address such as https://HOST:PORT"
            }
            Setting::Region | Setting::DefaultRegion if !is_name(value) => "is not a region's name",
            Setting::AccessKeyId | Setting::Token if !is_plain => "holds a blank or a stray character",
            _ => {
                builder = builder.with_config(setting, value);
                continue;
            }
        };
        return Err(misuse(format_args!("{name} {problem}")));
    }

    let get = |setting| builder.get_config_value(&setting);
    let has = |setting| get(setting).is_some();
    let server = get(Setting::S3Endpoint).or(get(Setting::Endpoint)).unwrap_or_else(|| "Amazon S3".into());
    let is_on = |name| variables.get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
    // The client falls back on the metadata service exactly when none of these is there.
    let has_credentials = has(Setting::AccessKeyId) && has(Setting::SecretAccessKey)
        || has(Setting::WebIdentityTokenFile) && has(Setting::RoleArn)
        || has(Setting::ContainerCredentialsRelativeUri)
        || has(Setting::ContainerCredentialsFullUri) && has(Setting::ContainerAuthorizationTokenFile);
    if is_on("AWS_SKIP_SIGNATURE") {
        let nobody = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(nobody)));
    } else if !has_credentials && !is_on("PARTWISE_S3_INSTANCE_METADATA") {
        return Err(misuse(
            "there are no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
             or PARTWISE_S3_INSTANCE_METADATA=1 for this machine's role, or AWS_SKIP_SIGNATURE=true for a public bucket",
        ));
    }
    Ok((builder.with_bucket_name(bucket), server))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds no client, so nothing is contacted.
    fn server(bucket: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        read(bucket, &variables).map(|(_, server)| server).map_err(|error| error.to_string())
    }

    #[test]
    fn missing_credentials_are_refused_by_name() {
        for variables in [&[][..], &[("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "")]] {
            let message = server("data", variables).unwrap_err();
            assert!(message.contains("AWS_SECRET_ACCESS_KEY") && message.contains("PARTWISE_S3_INSTANCE_METADATA"));
        }
    }

    #[test]
    fn settings_that_fit_no_request_are_refused() {
        let with = |bucket, extra| server(bucket, &[("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b"), extra]);
        assert_eq!(with("data", ("AWS_ENDPOINT_URL", "http://127.0.0.1:1")).unwrap(), "http://127.0.0.1:1");
        for bad in [("AWS_ENDPOINT_URL", "localhost:1"), ("AWS_REGION", "a b"), ("AWS_SESSION_TOKEN", "a\n")] {
            assert!(with("data", bad).unwrap_err().starts_with(bad.0));
        }
        for bucket in ["", "..", "a b"] {
            assert!(with(bucket, ("AWS_REGION", "eu-west-1")).unwrap_err().contains("bucket"));
        }
    }
}
