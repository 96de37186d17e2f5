//! The examples and tests of 0.1.0, as they were released. They must compile and pass unchanged, so never edit them.

#[path = "tests/failures.rs"]
mod failures;
#[path = "tests/jobs.rs"]
mod jobs;
