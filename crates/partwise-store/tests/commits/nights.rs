//! Fails every request of an incremental run in turn. Whatever it leaves, the next run must count each row once.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, thread};

use partwise_base::Result;
use partwise_engine::{Destination, Settings, Threads, drive};
use partwise_query::{GroupArgs, Query, SplitArgs};
use partwise_store::Location;

use super::{Fault, Faulty, Parts, free_leases, hidden_names, read, stand_in, whole};

const DAYS: [&str; 2] = ["a,1\nb,2\nd,3\n", "b,4\nc,5\nd,-3\n"];

/// Whether the job groups, and its parts before the night that fails and after it. A part of the groups goes.
const NIGHTS: [(bool, Parts, Parts); 3] = [
    (true, &[], &[("a", "1\n"), ("b", "6\n"), ("c", "5\n")]),
    (true, &[("a", "1\n"), ("b", "2\n"), ("d", "3\n")], &[("a", "1\n"), ("b", "6\n"), ("c", "5\n")]),
    (
        false,
        &[("a", "a,1\n"), ("b", "b,2\n"), ("d", "d,3\n")],
        &[("a", "a,1\n"), ("b", "b,2\nb,4\n"), ("c", "c,5\n"), ("d", "d,3\nd,-3\n")],
    ),
];

fn night(is_grouped: bool, input: &[PathBuf], output: &Location) -> Result {
    let mut group =
        GroupArgs { agg: vec!["sum($2) as n".into()], having: Some("n > 0".into()), ..GroupArgs::default() };
    group.order.order_by = vec!["n".into()];
    let mut query = if is_grouped { Query::Group(group) } else { Query::Split(SplitArgs::default()) };
    let common = query.common_mut();
    (common.input, common.output) = (input.into(), Some("out".into()));
    (common.route, common.name) = (Some("$1".into()), Some("{part}".into()));
    common.is_incremental = true;
    let settings = Settings { is_incremental: true, ..Settings::new(1, 1 << 30) };
    drive(&query.job()?, &Threads, Destination::Path(output.clone()), &settings).map(drop)
}

/// Returns the number of faults that it tried.
fn fail_each_request(folder: &Location, days: &[PathBuf], number: usize, step: usize, mut fault: Fault) -> usize {
    let (is_grouped, old, new) = NIGHTS[number];
    let mut tried = 0;
    loop {
        fault.at = tried * step + (number + usize::from(fault.is_lasting)) % step;
        let home = &folder.join(format!("{number}-{}-{}-{}", fault.takes_effect, fault.is_lasting, fault.at));
        let output = home.join("out");
        home.join("neighbour").write_all(b"").unwrap();
        if !old.is_empty() {
            night(is_grouped, &days[..1], &output).unwrap();
        }
        let faulty = Faulty { inner: home.store.clone(), fault: Arc::new(fault.into()), requests: Arc::default() };
        let result = night(is_grouped, days, &Location { store: Arc::new(faulty.clone()), path: output.path.clone() });
        if faulty.requests.load(SeqCst) <= fault.at {
            return tried;
        }
        let (story, found) = (format!("night {number}, {fault:?}: {result:?}"), read(&output));
        assert!(found == whole(new) || result.is_err() && (found.is_none() || found == whole(old)), "{story}");

        free_leases(home);
        night(is_grouped, days, &output).unwrap_or_else(|error| panic!("{story}, and then {error}"));
        assert_eq!(read(&output), whole(new), "{story}");
        // This one checks the state against the ledger, and clears what the last could not.
        night(is_grouped, days, &output).unwrap_or_else(|error| panic!("{story}, and at last {error}"));
        assert_eq!((read(&output), hidden_names(home)), (whole(new), Vec::new()), "{story}");
        tried += 1;
    }
}

/// With a fault at every `step`th request.
pub fn fail_requests(home: &Location, step: usize) {
    let input = tempfile::tempdir().unwrap();
    let days = &[0, 1].map(|day| input.path().join(day.to_string()));
    for (file, rows) in days.iter().zip(DAYS) {
        fs::write(file, rows).unwrap();
    }
    let faults: usize = thread::scope(|scope| {
        let mut trials = Vec::new();
        for number in 0..NIGHTS.len() {
            for (takes_effect, is_lasting) in [(false, false), (true, false), (false, true), (true, true)] {
                let fault = Fault { at: 0, takes_effect, is_lasting };
                trials.push(scope.spawn(move || fail_each_request(home, days, number, step, fault)));
            }
        }
        trials.into_iter().map(|trial| trial.join().unwrap()).sum()
    });
    home.remove().unwrap();
    assert!(faults * step > 300);
    println!("{home}: {faults} faults in incremental runs");
}

#[test]
fn every_request_fails_in_a_store_with_folders() {
    fail_requests(&stand_in(&tempfile::tempdir().unwrap(), true), 1);
}

#[test]
fn every_request_fails_in_a_store_without_folders() {
    fail_requests(&stand_in(&tempfile::tempdir().unwrap(), false), 1);
}
