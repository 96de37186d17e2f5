//! Turns the `AWS_*` variables and the user's profile into a client's settings. The instance metadata service is used
//! only on request.

use std::sync::Arc;
use std::{fs, io};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting, AwsCredential};
use object_store::{Certificate, ClientConfigKey, ClientOptions, StaticCredentialProvider};
use reqwest::Url;

use super::profile::{Profile, Variables};
use super::upload::PieceSize;
use crate::network::misuse;

pub struct S3Settings {
    pub builder: AmazonS3Builder,
    pub http: ClientOptions,
    /// What messages call the server.
    pub server: String,
    pub piece_size: PieceSize,
}

impl S3Settings {
    pub fn new(bucket: &str, mut variables: Variables) -> io::Result<Self> {
        if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) || !is_name(bucket) {
            return Err(misuse("it does not name a bucket, as s3://BUCKET/KEY does"));
        }
        variables.retain(|_, value| !value.is_empty());
        let mut settings = Self::from_variables(&variables)?;
        if !settings.has_credentials(&variables) {
            let profile = Profile::read(&variables)?;
            if !profile.exists() && variables.contains_key("AWS_PROFILE") {
                let name = profile.name;
                return Err(misuse(format_args!("AWS_PROFILE is '{name}', but ~/.aws has no such profile")));
            }
            profile.add_credentials(&mut variables)?;
            profile.add_settings(&mut variables);
            settings = Self::from_variables(&variables)?;
        } else if variables.contains_key("AWS_PROFILE")
            && let Ok(profile) = Profile::read(&variables)
        {
            // A job that has its credentials from the variables must not be sent elsewhere by a profile it never named.
            profile.add_settings(&mut variables);
            settings = Self::from_variables(&variables)?;
        }
        if !settings.has_credentials(&variables) {
            return Err(misuse(
                "there are no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE for a \
                 profile in ~/.aws, or PARTWISE_S3_INSTANCE_METADATA=1 for this machine's role, \
                 or AWS_SKIP_SIGNATURE=true for a public bucket",
            ));
        }
        settings.builder = settings.builder.with_bucket_name(bucket).with_client_options(settings.http.clone());
        Ok(settings)
    }

    fn from_variables(variables: &Variables) -> io::Result<Self> {
        let mut builder = AmazonS3Builder::new();
        // The default of 30 seconds for a whole request is too short for a large part on a slow line.
        let mut http = ClientOptions::new()
            .with_config(ClientConfigKey::Timeout, "15m")
            .with_config(ClientConfigKey::ReadTimeout, "2m")
            .with_allow_http(true);
        for (name, value) in variables.iter().filter(|(name, _)| name.starts_with("AWS_")) {
            match name.to_ascii_lowercase().parse() {
                Ok(Setting::Client(setting)) => http = http.with_config(setting, value),
                Ok(setting) => match problem(setting, value) {
                    Some(problem) => return Err(misuse(format_args!("{name} {problem}"))),
                    None => builder = builder.with_config(setting, value),
                },
                Err(_) => {}
            }
        }
        if let Some(file) = variables.get("AWS_CA_BUNDLE") {
            let certificates =
                fs::read(file).and_then(|pem| Certificate::from_pem_bundle(&pem).map_err(io::Error::other));
            for certificate in certificates.map_err(|cause| misuse(format_args!("AWS_CA_BUNDLE {file}: {cause}")))? {
                http = http.with_root_certificate(certificate);
            }
        }
        if is_on(variables, "AWS_SKIP_SIGNATURE") {
            let nobody = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(nobody)));
        }
        let endpoint = builder.get_config_value(&Setting::S3Endpoint).or(builder.get_config_value(&Setting::Endpoint));
        let server = endpoint.unwrap_or_else(|| "Amazon S3".into());
        Ok(Self { builder, http, piece_size: piece_size(variables, &server)?, server })
    }

    /// The client falls back on the metadata service exactly when none of the first four is there.
    fn has_credentials(&self, variables: &Variables) -> bool {
        let has = |setting| self.builder.get_config_value(&setting).is_some();
        has(Setting::AccessKeyId) && has(Setting::SecretAccessKey)
            || has(Setting::WebIdentityTokenFile) && has(Setting::RoleArn)
            || has(Setting::ContainerCredentialsRelativeUri)
            || has(Setting::ContainerCredentialsFullUri) && has(Setting::ContainerAuthorizationTokenFile)
            || is_on(variables, "AWS_SKIP_SIGNATURE")
            || is_on(variables, "PARTWISE_S3_INSTANCE_METADATA")
    }
}

/// The client panics on text that it cannot put in a request.
fn problem(setting: Setting, value: &str) -> Option<&'static str> {
    let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"<>`".contains(&byte));
    match setting {
        Setting::Endpoint | Setting::S3Endpoint
            if !is_plain || !value.starts_with("http") || !value.contains("://") || Url::parse(value).is_err() =>
        {
            Some("is not an address such as https://HOST:PORT")
        }
        Setting::Region | Setting::DefaultRegion if !is_name(value) => Some("is not a region's name"),
        Setting::AccessKeyId | Setting::Token if !is_plain => Some("holds a blank or a stray character"),
        _ => None,
    }
}

fn piece_size(variables: &Variables, server: &str) -> io::Result<PieceSize> {
    if let Some(text) = variables.get("PARTWISE_S3_PART_MIB") {
        return match text.parse::<usize>() {
            Ok(mebibytes @ 5..=2047) => Ok(PieceSize::Fixed(mebibytes << 20)),
            _ => Err(misuse("PARTWISE_S3_PART_MIB is not a number from 5 to 2047")),
        };
    }
    // Cloudflare R2 refuses an upload whose pieces, but for the last, differ in size.
    let is_r2 = Url::parse(server).is_ok_and(|url| url.host_str().unwrap_or("").ends_with(".r2.cloudflarestorage.com"));
    Ok(if is_r2 { PieceSize::Fixed(16 << 20) } else { PieceSize::Growing })
}

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn is_on(variables: &Variables, name: &str) -> bool {
    variables.get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "own"), ("AWS_SECRET_ACCESS_KEY", "secret")];

    /// Builds no client, so nothing is contacted.
    fn settings(bucket: &str, variables: &[(&str, &str)]) -> Result<S3Settings, String> {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        S3Settings::new(bucket, variables).map_err(|error| error.to_string())
    }

    #[test]
    fn missing_credentials_are_refused_by_name() {
        for variables in [&[][..], &[("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "")]] {
            let message = settings("data", variables).err().unwrap();
            assert!(message.contains("AWS_SECRET_ACCESS_KEY") && message.contains("PARTWISE_S3_INSTANCE_METADATA"));
        }
    }

    #[test]
    fn settings_that_fit_no_request_are_refused() {
        let with = |bucket, extra| settings(bucket, &[KEYS[0], KEYS[1], extra]).map(|settings| settings.server);
        assert_eq!(with("data", ("AWS_ENDPOINT_URL", "http://127.0.0.1:1")).unwrap(), "http://127.0.0.1:1");
        for bad in [
            ("AWS_ENDPOINT_URL", "localhost:1"),
            ("AWS_REGION", "a b"),
            ("AWS_SESSION_TOKEN", "a\n"),
            ("AWS_CA_BUNDLE", "/no/such/file"),
            ("PARTWISE_S3_PART_MIB", "4"),
        ] {
            assert!(with("data", bad).unwrap_err().starts_with(bad.0));
        }
        for bucket in ["", "..", "a b"] {
            assert!(with(bucket, ("AWS_REGION", "eu-west-1")).unwrap_err().contains("bucket"));
        }
    }

    #[test]
    fn r2_gets_pieces_of_one_size() {
        let size = |server| piece_size(&Variables::new(), server).unwrap();
        assert_eq!(size("https://account.r2.cloudflarestorage.com"), PieceSize::Fixed(16 << 20));
        assert_eq!(size("Amazon S3"), PieceSize::Growing);
    }

    #[test]
    fn a_profile_gives_what_the_variables_do_not() {
        let home = tempfile::tempdir().unwrap();
        let aws = home.path().join(".aws");
        fs::create_dir(&aws).unwrap();
        let credentials = "[default]\r\naws_access_key_id=first\r\naws_secret_access_key=a=b\r\n\
            [work]\n; aws_session_token = old\nAWS_ACCESS_KEY_ID = second\naws_secret_access_key = c\n";
        let config = "[default]\nregion = us-west-2\n[profile work]\nregion = eu-west-1\ns3 =\n  region = nested\n\
            [profile sso]\nsso_session = corp\n[sso-session work]\nregion = other\n";
        fs::write(aws.join("credentials"), credentials).unwrap();
        fs::write(aws.join("config"), config).unwrap();
        let read = |variables: &[(&str, &str)]| {
            let builder = settings("data", &[variables, &[("HOME", home.path().to_str().unwrap())]].concat())?.builder;
            let values = [Setting::AccessKeyId, Setting::SecretAccessKey, Setting::Token, Setting::Region];
            Ok::<_, String>(values.map(|setting| builder.get_config_value(&setting).unwrap_or("-".into())).join(" "))
        };
        let work = ("AWS_PROFILE", "work");
        assert_eq!(read(&[]).unwrap(), "first a=b - us-west-2");
        assert_eq!(read(&[work, ("AWS_SESSION_TOKEN", "stale")]).unwrap(), "second c - eu-west-1");
        assert_eq!(read(&[work, ("AWS_REGION", "ap-east-1")]).unwrap(), "second c - ap-east-1");
        assert_eq!(read(&[work, KEYS[0], KEYS[1]]).unwrap(), "own secret - eu-west-1");
        assert_eq!(read(&KEYS).unwrap(), "own secret - -");
        assert!(read(&[("AWS_PROFILE", "play")]).unwrap_err().contains("no such profile"));
        assert!(read(&[("AWS_PROFILE", "sso")]).unwrap_err().contains("export-credentials"));
    }
}
