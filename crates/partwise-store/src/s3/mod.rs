//! An S3 bucket. A folder exists while some key lies below it. An open object gives one version's bytes, or an error.

mod copy;
mod http;
mod profile;
mod settings;
mod upload;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use self::settings::S3Settings;
use self::upload::PieceSize;
use super::network::{FIRST_ANSWER, changed, check_range, joined, missing, misuse, wait, within};
use super::{Entry, ReadAt, Remote, Stamp, Store, Upload};

pub struct S3 {
    prefix: String,
    bucket: String,
    server: String,
    client: AmazonS3,
    /// For the requests that `client` can only sign.
    http: ClientOptions,
    piece_size: PieceSize,
    has_answered: AtomicBool,
}

impl S3 {
    pub fn connect(bucket: &str) -> io::Result<Arc<dyn Store>> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        // This fails only if the program has chosen a provider already, and that one will do.
        #[allow(deprecated, reason = "for its lack of post-quantum key exchange; the other provider is aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let S3Settings { builder, http, server, piece_size } = S3Settings::new(bucket, variables)?;
        let client = builder.with_http_connector(http::Connector).build().map_err(misuse)?;
        let prefix = format!("s3://{bucket}");
        Ok(Arc::new(Self {
            prefix,
            bucket: bucket.into(),
            server,
            client,
            http,
            piece_size,
            has_answered: false.into(),
        }))
    }

    /// For short requests, one of which comes first in every job.
    fn ask<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        if self.has_answered.load(Relaxed) {
            return send(request);
        }
        let answer = wait(within(FIRST_ANSWER, &self.server, request))?;
        self.has_answered.store(true, Relaxed);
        answer.map_err(plain)
    }

    fn head(&self, key: &Key) -> io::Result<Option<ObjectMeta>> {
        if key.as_ref().is_empty() {
            return Ok(None);
        }
        match self.ask(self.client.head(key)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            object => object.map(Some),
        }
    }

    fn has_keys_below(&self, folder: &Key) -> io::Result<bool> {
        let mut options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        loop {
            let page = self.ask(self.client.list_paginated(Some(&below(folder)), options.clone()))?;
            if !page.result.objects.is_empty() || page.page_token.is_none() {
                return Ok(!page.result.objects.is_empty());
            }
            options.page_token = page.page_token;
        }
    }

    /// The names in `folder` that begin with `start`, each with its object unless it is a folder.
    fn names(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Option<ObjectMeta>)>> {
        let (folder, mut names) = (key(folder)?, Vec::new());
        let start = below(&folder) + start;
        let mut options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
        loop {
            let page = self.ask(self.client.list_paginated(Some(&start), options.clone()))?;
            let folders = page.result.common_prefixes.into_iter().map(|inner| (inner, None));
            let objects = page.result.objects.into_iter().map(|object| (object.location.clone(), Some(object)));
            // Consoles mark a folder with an empty object named `folder/`.
            for (inner, object) in folders.chain(objects).filter(|(inner, _)| *inner != folder) {
                names.push((inner.filename().unwrap_or_default().to_owned(), object));
            }
            options.page_token = page.page_token;
            if options.page_token.is_none() {
                return Ok(names);
            }
        }
    }
}

impl Store for S3 {
    fn prefix(&self) -> &str {
        &self.prefix
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        let key = key(path)?;
        // A user may have no right to list a bucket's root.
        if key.as_ref().is_empty() {
            return Ok(Some(Entry::Folder));
        }
        Ok(match self.head(&key)?.map(|object| object.size) {
            // Some tools mark a folder with an empty object of the same name.
            None | Some(0) if self.has_keys_below(&key)? => Some(Entry::Folder),
            len => len.map(|len| Entry::File { len }),
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        self.list_starting(folder, "")
    }

    fn list_starting(&self, folder: &Path, start: &str) -> io::Result<Vec<(OsString, Entry)>> {
        let entry = |object: Option<ObjectMeta>| object.map_or(Entry::Folder, |file| Entry::File { len: file.size });
        Ok(self.names(folder, start)?.into_iter().map(|(name, object)| (name.into(), entry(object))).collect())
    }

    fn list_stamps(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Stamp)>> {
        // S3's times are whole seconds.
        let stamp = |ObjectMeta { size, last_modified, e_tag, .. }| Stamp {
            len: size,
            modified: Some(last_modified.into()),
            version: e_tag,
            change_mark: String::new(),
        };
        Ok(self.names(folder, start)?.into_iter().filter_map(|(name, object)| Some((name, stamp(object?)))).collect())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        let opened = self.head(&key(path)?)?.ok_or_else(missing)?;
        Ok(Arc::new(OpenObject { client: self.client.clone(), opened }))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(upload::NewObject::new(self.client.clone(), inner_key(path)?, self.piece_size)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (from, to) = (self.head(&key(from)?)?.ok_or_else(missing)?, inner_key(to)?);
        if from.location == to {
            return Ok(());
        }
        copy::copy(self, &from, &to)?;
        send(self.client.delete(&from.location))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let key = inner_key(path)?;
        if self.has_keys_below(&key)? {
            let inner = self.client.list(Some(&key)).map_ok(|object| object.location).boxed();
            send(self.client.delete_stream(inner).try_for_each(|_| async { Ok(()) }))?;
        }
        match send(self.client.delete(&key)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }
}

impl Remote for S3 {
    fn has_folders(&self) -> bool {
        false
    }

    fn make_folder(&self, _: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    fn stamps(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Option<SystemTime>)>> {
        let names = self.names(folder, start)?.into_iter();
        Ok(names.map(|(name, object)| (name, object.map(|object| object.last_modified.into()))).collect())
    }
}

struct OpenObject {
    client: AmazonS3,
    opened: ObjectMeta,
}

impl ReadAt for OpenObject {
    fn read_at(&self, offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let ObjectMeta { location, size, e_tag, .. } = &self.opened;
        check_range(offset, buffer.len(), *size)?;
        if buffer.is_empty() {
            return Ok(());
        }
        let range = Some((offset..offset + buffer.len() as u64).into());
        let options = GetOptions { range, if_match: e_tag.clone(), ..Default::default() };
        wait(async {
            let mut body = match self.client.get_opts(location, options).await {
                // Not every server heeds the condition.
                Ok(answer) if (&answer.meta.e_tag, answer.meta.size) == (e_tag, *size) => answer.into_stream(),
                Ok(_) | Err(object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. }) => {
                    return Err(changed());
                }
                Err(error) => return Err(plain(error)),
            };
            while let Some(bytes) = body.try_next().await.map_err(plain)? {
                io::Write::write_all(&mut buffer, &bytes)?;
            }
            if buffer.is_empty() { Ok(()) } else { Err(io::Error::other("the server's answer ended early")) }
        })
    }

    fn size(&self) -> Option<u64> {
        Some(self.opened.size)
    }
}

/// `Key::parse` keeps the text as it is, where `Key::from` would escape it.
fn key(path: &Path) -> io::Result<Key> {
    Key::parse(joined(path)?).map_err(|_| misuse("a key cannot hold control characters"))
}

/// For requests that change something: with an empty key, they would be about the bucket itself.
fn inner_key(path: &Path) -> io::Result<Key> {
    Some(key(path)?).filter(|key| !key.as_ref().is_empty()).ok_or_else(|| misuse("it is a whole bucket"))
}

/// What every key in `folder` begins with.
fn below(folder: &Key) -> String {
    if folder.as_ref().is_empty() { String::new() } else { format!("{folder}/") }
}

fn send<T>(request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    wait(async { request.await.map_err(plain) })
}

fn plain(error: object_store::Error) -> io::Error {
    use object_store::Error::{Generic, NotFound, PermissionDenied, Unauthenticated};
    if let Some(known) = http::causes(&error).find_map(|cause| cause.downcast_ref::<partwise_base::Error>()) {
        return io::Error::other(known.clone());
    }
    match error {
        NotFound { source, .. } => io::Error::new(ErrorKind::NotFound, source),
        PermissionDenied { source, .. } | Unauthenticated { source, .. } => io::Error::new(
            ErrorKind::PermissionDenied,
            format!("access is denied; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION ({source})"),
        ),
        Generic { source, .. } => {
            // The outer errors do not say what happened to the connection.
            match http::causes(&*source).find(|cause| cause.is::<io::Error>()) {
                Some(cause) => io::Error::other(format!("{source}: {cause}")),
                None => io::Error::other(source.to_string()),
            }
        }
        other => io::Error::other(other),
    }
}
