//! Damaged and lying files of every kind give a result or an error: no panic, and no large allocation.
//!
//! `MUTANTS=1000000` makes this a long fuzzing run, `SEED` another one, and `ONLY=npz` one of a kind.

#![allow(unsafe_code, reason = "an allocator that notes its largest request")]

#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "suite/files.rs"]
mod files;

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use files::{gzip, idx, images, npy, npz, parquet};
use rushlight::{Backend, DeviceChoice, Model};
use rushlight_autograd::random::Key;
use rushlight_data::{Choices, Encoding, Reading, Source};

/// The largest page of Parquet that is taken on trust.
const MOST_BYTES: usize = 64 << 20;
/// Bytes that mean something to one format or another.
const TOKENS: [&[u8]; 22] = [
    b"\xff\xff\xff\x7f",
    b"\xfe\xff\xff\xff\x07",
    b"\0\0\0\0",
    b"99999999999",
    b"1e308",
    b"-",
    b"0",
    b"\"",
    b"\"\"",
    b",",
    b";",
    b"\n",
    b"\r",
    b" ",
    b"[[[[[[[[[[[[[[[[[[[[[[[[",
    b"null",
    b"[]",
    b"\xff\xfe",
    "é".as_bytes(),
    b"%",
    b"/",
    b":",
];

static LARGEST: AtomicUsize = AtomicUsize::new(0);
static PANICS: AtomicUsize = AtomicUsize::new(0);

struct Watching;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watching = Watching;

fn mutated(bytes: &[u8], key: Key) -> Vec<u8> {
    let (mut bytes, mut draws) = (bytes.to_vec(), (0..).map(|at| f64::from(key.uniform(at))));
    let mut below = |limit: usize| (draws.next().unwrap() * limit as f64) as usize;
    for _ in 0..=below(3) {
        let (at, token) = (below(bytes.len()), TOKENS[below(TOKENS.len())]);
        let end = |length: usize| bytes.len().min(at + length);
        match below(16) {
            0 => bytes.truncate(at),
            1 => _ = bytes.splice(at..at, token.iter().copied()),
            2 => _ = bytes.drain(at..end(1 + below(12))),
            3..6 => _ = bytes.splice(at..end(1), token.iter().copied()),
            6..10 => _ = bytes.splice(at..end(token.len()), token.iter().copied()),
            _ => _ = bytes.splice(at..end(1), [below(256) as u8]),
        }
    }
    bytes
}

/// A value of the `description` replaced or dropped, as a lying file would have it.
fn with_a_lie(description: &mut serde_json::Value, key: Key, depth: u32) {
    use serde_json::{Value, json};
    let pick = |count: usize| (key.uniform(depth) * count as f32) as usize;
    let goes_deeper = key.uniform(100 + depth) < 0.9;
    match description {
        Value::Object(all) if goes_deeper && !all.is_empty() => {
            let at = pick(all.len());
            with_a_lie(all.values_mut().nth(at).unwrap(), key, depth + 1);
        }
        Value::Array(all) if goes_deeper && !all.is_empty() => {
            let at = pick(all.len());
            with_a_lie(&mut all[at], key, depth + 1);
        }
        Value::Array(all) => _ = all.pop(),
        Value::Bool(truth) => *truth = !*truth,
        other => {
            let lies = json!([
                0,
                1,
                -1,
                4_000_000_000_u64,
                u64::MAX,
                1e300,
                1e-320,
                "",
                "target",
                "weight",
                "é",
                null,
                [],
                [0]
            ]);
            *other = lies[pick(14)].clone();
        }
    }
}

fn lying_model(bytes: &[u8], key: Key) -> Vec<u8> {
    let (_, header) = safetensors::SafeTensors::read_metadata(bytes).unwrap();
    let mut description: serde_json::Value =
        header.metadata().as_ref().unwrap()["rushlight"].parse().unwrap();
    description.as_object_mut().unwrap().remove("checksum");
    with_a_lie(&mut description, key, 0);
    let metadata = [("rushlight".to_owned(), description.to_string())];
    safetensors::serialize(
        safetensors::SafeTensors::deserialize(bytes).unwrap().tensors(),
        Some(metadata.into()),
    )
    .unwrap()
}

fn read_data(path: &Path) -> bool {
    let samples = Source::new(path).and_then(|source| source.train(&Reading::default()));
    samples.and_then(|samples| Encoding::fit(samples, &Choices::default(), &mut vec![])).is_ok()
}

fn use_model(path: &Path, data: &Path) -> rushlight::Result<()> {
    let model = Model::load(path)?;
    let _ = model.to_onnx();
    let samples = Source::new(data)?.train(&model.encoding().reading(Reading::default()))?;
    let data = model.encoding().labelled(samples, &mut vec![])?;
    model.evaluate(&Backend::new(DeviceChoice::Cpu)?, data).map(drop)
}

#[test]
fn no_file_causes_a_panic_or_takes_the_memory_that_it_claims() {
    let setting = |name, usual: u64| std::env::var(name).map_or(usual, |x| x.parse().unwrap());
    let (folder, stored) = (
        tempfile::tempdir().unwrap(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1"),
    );
    let (houses, (pixels, labels)) = (stored.join("houses.csv"), images());
    let [text, model] =
        [&houses, &stored.join("table.safetensors")].map(|x| std::fs::read(x).unwrap());
    let (x, y) = (
        npy("<u2", "12, 2", true, &pixels[..48]),
        npy("<U1", "12", false, &b"a\0\0\0b\0\0\0".repeat(6)),
    );
    let lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').take(9).collect();
    let parquets =
        ["uncompressed", "snappy", "zstd(1)"].map(|codec| parquet(codec.parse().unwrap()));
    std::fs::write(folder.path().join("train-labels-idx1"), idx(&[6], &labels[..6])).unwrap();

    type Maker<'a> = &'a dyn Fn(Key) -> Vec<u8>;
    let kinds: [(&str, Maker); 9] = [
        ("text.csv", &|key| mutated(&lines.concat(), key)),
        ("text.gz", &|key| mutated(&gzip(&text), key)),
        ("table.parquet", &|key| mutated(&parquets[(key.uniform(999) * 3.0) as usize], key)),
        ("train-images-idx3", &|key| mutated(&idx(&[6, 2, 2], &pixels[..24]), key)),
        ("archive.npz", &|key| mutated(&npz(&[("x", x.clone()), ("y", y.clone())]), key)),
        ("features.npz", &|key| npz(&[("x", mutated(&x, key)), ("y", y.clone())])),
        ("labels.npz", &|key| npz(&[("x", x.clone()), ("y", mutated(&y, key))])),
        ("damaged.safetensors", &|key| mutated(&model, key)),
        ("lying.safetensors", &|key| lying_model(&model, key)),
    ];
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !rushlight_data::is_catching_panics() {
            PANICS.fetch_add(1, Relaxed);
            usual_hook(panic);
        }
    }));
    let mut faults = Vec::new();
    let only = std::env::var("ONLY").unwrap_or_default();
    for (name, make) in kinds.into_iter().filter(|kind| kind.0.contains(&only)) {
        let (path, mut opened) = (folder.path().join(name), 0);
        // These have made the `parquet` crate panic, or allocate what a page claims.
        let known = [15_258, 21_665, 22_918, 26_543, 45_783, 60_787, 83_120];
        for mutant in (0..setting("MUTANTS", 1000)).chain(known) {
            std::fs::write(&path, make(Key::new(setting("SEED", 0), mutant, 0))).unwrap();
            let opens = std::panic::catch_unwind(|| match name.rsplit('.').next() {
                Some("safetensors") => use_model(&path, &houses).is_ok(),
                Some("train-images-idx3") => read_data(folder.path()),
                _ => read_data(&path),
            });
            opened += u64::from(matches!(opens, Ok(true)));
            let (panics, largest) = (PANICS.swap(0, Relaxed), LARGEST.swap(0, Relaxed));
            faults.extend(
                (panics > 0 || largest > MOST_BYTES).then_some((name, mutant, panics, largest)),
            );
        }
        println!("{name}: {opened} opened");
    }
    assert_eq!(faults, []);
}
