//! Listing, benchmarking, choosing and profiling devices. No test here judges a time.

use std::collections::BTreeSet;

use rushlight::DeviceChoice;

use crate::command::{Sandbox, number};
use crate::support::devices;

/// An odd size, so that no kernel ends on a whole vector.
const SMALL: &str = "--size 70001 --seconds 0";

#[test]
fn devices_lists_what_can_be_used_and_why_the_rest_cannot() {
    let (listed, _) = Sandbox::new().json_lines("devices");
    for device in devices() {
        let info = listed.iter().find(|x| x["device"] == device.to_string()).unwrap();
        assert!(info["available"] == true && info["precisions"][0] == "f32", "{info}");
        assert!(["cores", "lanes", "memory_bytes"].iter().all(|key| number(&info[key]) >= 1.0));
    }
    let missing = listed.iter().find(|x| x["available"] == false).unwrap();
    assert!(missing["description"].as_str().unwrap().contains(' '), "{missing}");
}

#[test]
fn each_benchmark_gives_checked_figures_or_says_that_it_cannot_run() {
    let sandbox = Sandbox::new();
    for device in devices() {
        let line = format!("bench {SMALL} --device {device} --threads 2 --report page.html");
        let (measurements, notes) = sandbox.json_lines(&line);
        for x in &measurements {
            assert!(x["name"].is_string() && x["device"] == device.to_string(), "{x}");
            assert!(number(&x["size"]) >= 1.0 && number(&x["us"]) > 0.0, "{x}");
            assert!(number(&x["max_error"]) < 2e-2, "{x}");
        }
        let ran: BTreeSet<_> = measurements.iter().map(|x| x["bench"].as_str().unwrap()).collect();
        let is_cpu = device == DeviceChoice::Cpu;
        assert_eq!(ran.len(), if is_cpu { 7 } else { 8 }, "{ran:?}");
        assert_eq!(notes.contains("cannot run transfer"), is_cpu, "{notes}");

        let page = String::from_utf8(sandbox.read("page.html")).unwrap();
        assert!(page.contains("<h2>Roofline</h2>") && page.matches("<svg").count() > ran.len());
        assert!(!page.contains("NaN"));
    }
}

#[test]
fn a_table_has_a_column_for_each_way() {
    let (table, _) = Sandbox::new().run(&format!("bench reduce {SMALL}"));
    let header = table.lines().find(|line| line.contains(" size ")).unwrap();
    assert!(["tree", "candle", "serial loop", "model"].iter().all(|way| header.contains(way)));
    assert!(table.lines().any(|line| line.starts_with("argmax") && line.contains("70,001")));
}

#[test]
fn a_benchmark_that_cannot_finish_does_not_start() {
    let sandbox = Sandbox::new();
    sandbox.fails("bench --report missing/page.html", 1, "cannot write missing/page.html");
    sandbox.fails("bench --report .", 1, "it is a folder");
    sandbox.fails("bench vector --size 10", 2, "--size");
    sandbox.fails("bench vector --seconds -1", 2, "a number of seconds");
    sandbox.fails("bench vector --device cuda:99", 1, "cuda");
}

#[test]
fn bench_train_learns_and_reports() {
    for device in devices() {
        let timing = Sandbox::new()
            .json(&format!("bench train --widths 8,32,3 --batch 4 --seconds 0 --device {device}"));
        assert!(number(&timing["last_loss"]) < number(&timing["first_loss"]), "{timing}");
        let flops = number(&timing["gflops"]) * number(&timing["us_per_step"]) * 1e3;
        assert!((flops - 8.0 * (2.0 * 256.0 + 3.0 * 96.0)).abs() < 1e-6, "{flops}");
    }
}

#[test]
fn a_small_job_stays_on_the_cpu_and_says_why() {
    let sandbox = Sandbox::new();
    for line in ["train penguins --out run", "eval run penguins"] {
        let (_, notes) = sandbox.run(&format!("{line} --device auto"));
        assert!(notes.contains("chose cpu: the estimates are"), "{notes}");
    }
}

#[test]
fn a_profile_accounts_for_the_run_and_leaves_its_model_alone() {
    let sandbox = Sandbox::new();
    for device in devices() {
        let line =
            format!("train penguins --epochs 5 --dropout 0.1 --force --device {device} --out");
        assert!(sandbox.json(&format!("{line} plain")).get("profile").is_none());
        let profile = &sandbox.json(&format!("{line} profiled --profile"))["profile"];
        let stages = "reading preparing starting copying compiling forward backward update validation saving";
        let total: f64 = stages.split(' ').map(|stage| number(&profile[stage])).sum();
        assert!((total - number(&profile["total"])).abs() < 1e-9, "{profile}");
        assert!(number(&profile["most_gain"]) > 1.0, "{profile}");
        assert!(
            sandbox.read("plain/model.safetensors") == sandbox.read("profiled/model.safetensors")
        );
    }
}
