//! A profile in `~/.aws/credentials` and `~/.aws/config`, where the AWS tools keep keys and regions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::network::misuse;

pub type Variables = BTreeMap<String, String>;

pub struct Profile {
    pub name: String,
    /// `None` if neither file has the profile.
    settings: Option<BTreeMap<String, String>>,
}

/// Each setting, with the variable that says the same.
const KEYS: [(&str, &str); 3] = [
    ("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
    ("aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
    ("aws_session_token", "AWS_SESSION_TOKEN"),
];
const WEB_IDENTITY: [(&str, &str); 3] = [
    ("web_identity_token_file", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    ("role_arn", "AWS_ROLE_ARN"),
    ("role_session_name", "AWS_ROLE_SESSION_NAME"),
];
const OTHERS: [(&str, &str); 3] =
    [("region", "AWS_DEFAULT_REGION"), ("endpoint_url", "AWS_ENDPOINT_URL"), ("ca_bundle", "AWS_CA_BUNDLE")];
/// Ways to get keys that only the AWS tools can follow.
const UNSUPPORTED: [&str; 5] = ["role_arn", "sso_session", "sso_start_url", "login_session", "credential_process"];

impl Profile {
    /// The profile that `AWS_PROFILE` names, or else the default one.
    pub fn read(variables: &Variables) -> io::Result<Self> {
        let mut profile =
            Self { name: variables.get("AWS_PROFILE").map_or("default", String::as_str).into(), settings: None };
        for (variable, name) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
            let usual = variables
                .get("HOME")
                .or(variables.get("USERPROFILE"))
                .map(|home| Path::new(home).join(".aws").join(name));
            let Some(file) = variables.get(variable).map(PathBuf::from).or(usual) else { continue };
            match fs::read(&file) {
                Ok(text) => profile.add(&String::from_utf8_lossy(&text)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(misuse(format_args!("cannot read {}: {cause}", file.display()))),
            }
        }
        Ok(profile)
    }

    fn add(&mut self, text: &str) {
        // Lines that are indented below an empty setting, such as `s3 =`, belong to that setting.
        let (mut is_ours, mut nested_below) = (false, None);
        for line in text.trim_start_matches('\u{feff}').lines() {
            let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
            if line.is_empty() || line.starts_with(['#', ';']) || nested_below.is_some_and(|outer| indent > outer) {
                continue;
            }
            nested_below = None;
            if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                let section = section.trim();
                is_ours = section.strip_prefix("profile ").unwrap_or(section).trim().trim_matches('"') == self.name;
            } else if let Some((key, value)) = line.split_once('=') {
                if value.is_empty() {
                    nested_below = Some(indent);
                } else if is_ours {
                    self.settings.get_or_insert_default().insert(key.trim().to_lowercase(), value.trim().into());
                }
            }
        }
    }

    fn get(&self, setting: &str) -> Option<&String> {
        self.settings.as_ref()?.get(setting)
    }

    pub fn exists(&self) -> bool {
        self.settings.is_some()
    }

    /// Adds what the `variables` do not say, apart from credentials.
    pub fn add_settings(&self, variables: &mut Variables) {
        for (setting, variable) in OTHERS {
            if let Some(value) = self.get(setting) {
                variables.entry(variable.into()).or_insert_with(|| value.clone());
            }
        }
    }

    /// Puts the profile's credentials in place of any part of some that the `variables` have.
    pub fn add_credentials(&self, variables: &mut Variables) -> io::Result<()> {
        let is_web_identity = self.get("web_identity_token_file").is_some();
        // Keys beside a role are only the way to that role.
        let has_own_keys = self.get("aws_access_key_id").is_some() && self.get("role_arn").is_none();
        if let Some(setting) = UNSUPPORTED.iter().find(|setting| self.get(setting).is_some())
            && !is_web_identity
            && !has_own_keys
        {
            return Err(misuse(format_args!(
                "the AWS profile '{}' gets its keys through {setting}, which partwise cannot follow; \
                 run eval \"$(aws configure export-credentials --format env)\" first",
                self.name
            )));
        }
        for (setting, variable) in if is_web_identity { WEB_IDENTITY } else { KEYS } {
            variables.remove(variable);
            variables.extend(self.get(setting).map(|value| (variable.into(), value.clone())));
        }
        Ok(())
    }
}
