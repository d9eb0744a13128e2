//! Bad input gets one clear error, and harms nothing.

use crate::command::Sandbox;
use crate::files::{gzip, idx, images, npy, npz, pets};
use crate::support::devices;

#[test]
fn bad_flags_exit_with_2() {
    let sandbox = Sandbox::new();
    for flags in [
        "--hidden 64,0",
        "--batch 0",
        "--epochs 0",
        "--dropout 1",
        "--lr -1",
        "--lr nan",
        "--validation 1",
        "--threads 0",
        "--members 0",
        "--device tpu",
    ] {
        sandbox.fails(&format!("train digits {flags}"), 2, "invalid value");
    }
    sandbox.fails("bench train --widths 5", 2, "an input and an output");
}

#[test]
fn an_absent_device_is_an_error() {
    let remedy = if cfg!(feature = "cuda") {
        "the last such device"
    } else {
        "cargo build --release --features cuda"
    };
    Sandbox::new().fails("train digits --device cuda:99", 1, remedy);
    Sandbox::new().fails("train digits --device metal:99", 1, "cannot use metal:99");
}

#[test]
fn a_model_too_large_for_memory_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.fails("train digits --hidden 9000000,9000000", 1, "GB of memory");
    sandbox.fails("train digits --hidden 18446744073709551615,7", 1, "GB of memory");
    sandbox.fails("bench train --widths 1000,2 --batch 99999999999999", 1, "GB of memory");
}

#[test]
fn bad_tables_name_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.fails("train nowhere.csv", 1, "nowhere.csv: there is no such file");
    let packed = gzip(pets().as_bytes());
    let tables: [(Vec<u8>, _); 15] = [
        (pets().replacen("dog", "\"dog", 1).into(), "line 3 opens a quote that is never closed"),
        ("a,b\r\n\r\n1,x\r\n2,y\r\nbad,x\r\n".into(), "line 5, column `a`"),
        ("a,b\n1,0\n2,1\n3,oops\n".into(), "line 4, column `b`: `oops` is not"),
        ((pets() + "Total,,\n").into(), "line 42 holds totals"),
        ("a,b\n$1,x\n$2,y\n€3,x\n".into(), "line 4, column `a`: `€3` is not a number in `$`"),
        ("".into(), "it is empty"),
        ("a,b\n".into(), "no rows"),
        ((pets() + "3.5,gr").into(), "line 42 has 2 cells, but line 1 has 3"),
        (packed[..packed.len() - 9].into(), "cut short"),
        (b"PK\x03\x04\0\0".into(), "neither text nor Parquet"),
        ("a,a,b\n1,2,3\n".into(), "two columns are named `a`"),
        ((pets() + "big,grey,cat\n").into(), "line 42, column `size`: `big` is not"),
        (b"PAR1 and no more".into(), "damaged or cut short"),
        (pets().replace("dog", "cat").into(), "is `cat` in every row"),
        ("y\na\nb\n".into(), "no column to predict `y` from"),
    ];
    for (table, expected) in tables {
        sandbox.write("table.csv", table);
        sandbox.fails("train table.csv", 1, expected);
    }
    sandbox.fails("train penguins --target beak", 1, "no column `beak`; the columns are `species`");
    assert_eq!(sandbox.path("runs").read_dir().unwrap().count(), 0);
}

#[test]
fn bad_arrays_name_the_cause() {
    let (sandbox, (pixels, labels)) = (Sandbox::new(), images());
    sandbox.write("idx/train-labels-idx1-ubyte", idx(&[60], &labels));
    sandbox.fails("train idx", 1, "holds no IDX file");
    let files = [
        (vec![], "cut short"),
        (b"<html></html>".into(), "not an IDX file"),
        (idx(&[60, 2, 2], &pixels[..200]), "takes 240 bytes, and it has 200"),
        (idx(&[60, 1 << 20, 1 << 20], &pixels), "cut short"),
        (idx(&[u32::MAX; 3], &pixels), "impossible shape"),
        (idx(&[50, 2, 2], &pixels[..200]), "50 rows, but 60 labels"),
        (idx(&[60, 0], &[]), "no rows"),
    ];
    for (file, expected) in files {
        sandbox.write("idx/train-images-idx3-ubyte", file);
        sandbox.fails("train idx", 1, expected);
    }

    let (x, y) = (npy("|u1", "60, 4", false, &pixels), npy("|u1", "60", false, &labels));
    let unknown =
        [("x_test", npy("|u1", "1, 4", false, &[0; 4])), ("y_test", npy("|u1", "1", false, &[10]))];
    let whole = npz(&[("x", x.clone()), ("y", y.clone())]);
    let infinite = f32::INFINITY.to_le_bytes().repeat(60);
    let huge = [1e200_f64, 0.0].map(f64::to_le_bytes).concat().repeat(30);
    let archives = [
        (whole[..whole.len() / 2].into(), "cut short"),
        (
            npz(&[("x", npy("<f8", "60, 1", false, &huge)), ("y", y.clone())]),
            "too large to train on",
        ),
        (npz(&[("arr_0", x.clone())]), "needs `x` or `x_train`, but has `arr_0`"),
        (npz(&[("x", x.clone())]), "no labels"),
        (npz(&[("x", npy("<f8", "99999999999, 4", false, &pixels))]), "cut short"),
        (npz(&[("x", x.clone()), ("y", x.clone())]), "the labels are [60, 4]"),
        (npz(&[("x", npy("<f4", "60, 1", false, &infinite)), ("y", y.clone())]), "x[0, 0] is inf"),
        (
            npz(&[&[("x_train", x), ("y_train", y)], &unknown[..]].concat()),
            "`10` is not a known label",
        ),
    ];
    for (archive, expected) in archives {
        sandbox.write("data.npz", archive);
        sandbox.fails("train data.npz", 1, expected);
    }
}

#[test]
fn data_that_does_not_fit_a_model_names_the_difference() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox.run("train pets.csv --recipe plain --out run --epochs 1");
    sandbox.write("dots.csv", pets().replace("cat", "cat."));
    sandbox.fails("eval run dots.csv", 1, "training had `cat`, `dog`, and this has `cat.`, `dog`");
    sandbox.write("narrow.csv", "size\n3\n");
    sandbox.fails("predict run narrow.csv", 1, "no column `colour`");
    sandbox.fails(
        "train pets.csv --init run --hidden 9",
        1,
        "`layers.0.weight` is [256, 3], but the network needs [9, 3]",
    );
    sandbox.fails("predict run pets.csv --out ./pets.csv", 1, "would overwrite an input");
}

#[test]
fn bad_model_files_name_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.fails("eval nowhere penguins", 1, "nowhere");
    sandbox.run("train penguins --recipe plain --out run --epochs 1");
    let model = sandbox.read("run/model.safetensors");
    let edited = |from: &str, to: &str| {
        let at = model.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        [&model[..at], to.as_bytes(), &model[at + from.len()..]].concat()
    };
    let unchecked = |mut file: Vec<u8>| {
        let at = file.windows(8).position(|window| window == b"checksum").unwrap();
        file[at] = b'_';
        file
    };
    let files = [
        (vec![], "cut short"),
        (model[..model.len() - 1].into(), "cut short"),
        (edited("version\\\":1", "version\\\":2"), "format version 2"),
        (edited("[256,128]", "[9999999]"), "does not match its `checksum`"),
        (unchecked(edited("[256,128]", "[9999999]")), "does not hold the network"),
        (unchecked(edited("members\\\":1", "members\\\":0")), "does not hold the network"),
        (edited("rushlight", "elsewhere"), "not a rushlight model"),
    ];
    for (file, expected) in files {
        sandbox.write("bad.safetensors", file);
        sandbox.fails("eval bad.safetensors penguins", 1, expected);
    }
}

#[test]
fn a_run_is_never_replaced_unasked_or_by_a_failed_one() {
    let sandbox = Sandbox::new();
    sandbox.run("train penguins --out run --epochs 1");
    let model = sandbox.read("run/model.safetensors");
    sandbox.fails("train penguins --out run", 1, "--force");
    sandbox.fails("train penguins --out run/metrics.csv/inner", 1, "cannot write a run here");
    for device in devices() {
        let line = format!(
            "train digits --recipe plain --out run --force --optimizer sgd --lr 1e6 --device {device}"
        );
        sandbox.fails(&line, 1, "training diverged in epoch 1, by step 2: try a smaller");
        let once = format!(
            "train diabetes --recipe plain --optimizer sgd --lr 1e6 --epochs 1 --batch 500 --device {device}"
        );
        sandbox.fails(&once, 1, "training diverged");
    }
    assert!(sandbox.read("run/model.safetensors") == model);
}
