//! The same data gives the same model, however it is saved.

use crate::command::{Sandbox, gzip, idx, images, npy, npz, pets};

fn model(sandbox: &Sandbox, data: &str) -> Vec<u8> {
    sandbox.run(&format!("train {data} --out run --force --epochs 20 --hidden 32 --lr 0.02"));
    sandbox.read("run/model.safetensors")
}

#[test]
fn text_reads_the_same_in_each_dialect() {
    let (sandbox, clean) = (Sandbox::new(), pets());
    sandbox.write("pets.csv", &clean);
    let expected = model(&sandbox, "pets.csv");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(_, Vec<u8>); 9] = [
        ("gzip", gzip(clean.as_bytes())),
        ("byte-order mark", format!("\u{feff}{clean}").into()),
        ("UTF-16", utf16),
        ("CRLF", clean.replace('\n', "\r\n").into()),
        ("semicolons", clean.replace(',', ";").into()),
        ("tabs", clean.replace(',', "\t").into()),
        ("spaces and quotes", clean.replace(",grey", ",\"grey\"").replace(",dog", ", dog ").into()),
        ("empty rows", clean.replace("dog\n", "dog\n\n,,\n").into()),
        ("trailing separators", clean.replace('\n', ",\n").into()),
    ];
    for (name, bytes) in variants {
        sandbox.write("variant.csv", bytes);
        assert!(model(&sandbox, "variant.csv") == expected, "{name}");
    }
}

#[test]
fn a_first_line_of_data_is_not_lost() {
    let sandbox = Sandbox::new();
    sandbox.write("bare.csv", pets().split_once('\n').unwrap().1);
    assert!(
        sandbox
            .run("train bare.csv --out run --epochs 1 --target 3")
            .1
            .contains("the first line is data")
    );
    assert_eq!(sandbox.json("eval run bare.csv")["rows"], 40);
}

#[test]
fn images_read_the_same_from_idx_and_npz() {
    let (sandbox, (pixels, labels)) = (Sandbox::new(), images());
    for (part, rows) in [("train", 60), ("t10k", 6)] {
        let files = [
            ("images-idx3", idx(&[rows, 2, 2], &pixels[..rows as usize * 4])),
            ("labels-idx1", idx(&[rows], &labels[..rows as usize])),
        ];
        for (kind, bytes) in files {
            sandbox.write(&format!("packed/{part}-{kind}-ubyte.gz"), gzip(&bytes));
            sandbox.write(&format!("plain/{part}-{kind}-ubyte"), bytes);
        }
    }
    let wide_labels: Vec<_> =
        labels.iter().flat_map(|&label| i64::from(label).to_le_bytes()).collect();
    let column_major: Vec<_> =
        (0..240).map(|at| pixels[at % 60 * 4 + at / 60 % 2 * 2 + at / 120]).collect();
    let keras = [
        ("x_train", npy("|u1", "60, 2, 2", true, &column_major)),
        ("y_train", npy("<i8", "60, 1", false, &wide_labels)),
        ("x_test", npy("|u1", "6, 2, 2", false, &pixels[..24])),
        ("y_test", npy("|u1", "6", false, &labels[..6])),
    ];
    sandbox.write("keras.npz", npz(&keras));

    let expected = model(&sandbox, "plain");
    for data in ["plain", "packed", "keras.npz"] {
        assert!(model(&sandbox, data) == expected, "{data}");
        let predictions = sandbox.json(&format!("predict run {data}"));
        assert_eq!(predictions["prediction"], serde_json::json!(["3", "5", "9", "3", "5", "9"]));
    }
    let floats: Vec<_> = pixels.iter().flat_map(|&pixel| f64::from(pixel).to_be_bytes()).collect();
    sandbox.write(
        "floats.npz",
        npz(&[("x", npy(">f8", "60, 4", false, &floats)), ("y", npy("|u1", "60", false, &labels))]),
    );
    assert_eq!(sandbox.json("eval run floats.npz")["accuracy"], 1.0);
}

#[test]
fn labels_that_look_alike_are_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets() + "1,Grey,cat.\n");
    let (_, notes) = sandbox.run("train pets.csv --epochs 1");
    assert!(
        notes.contains("`cat` and `cat.` are") && notes.contains("`Grey` and `grey` are"),
        "{notes}"
    );
}

#[test]
fn every_row_gets_a_prediction() {
    let sandbox = Sandbox::new();
    sandbox.write("bare.csv", "1,2,3,a\n9,5,7,b\n".repeat(9));
    sandbox.run("train bare.csv --out run --no-header");
    sandbox.write("rows.csv", "1,2,3\n,,\n9,5,7\n\n");
    let predictions = &sandbox.json("predict run rows.csv")["prediction"];
    assert_eq!(
        (&predictions[0], &predictions[2], predictions.get(3)),
        (&"a".into(), &"b".into(), None)
    );
}

#[test]
fn spellings_of_one_number_are_one_class() {
    let sandbox = Sandbox::new();
    sandbox.write("signs.csv", "x,y\n1,-0\n2,0.0\n3,+1\n4,1\n5,None\n");
    sandbox.run("train signs.csv --out run --epochs 1");
    assert!(sandbox.run("predict run signs.csv").0.starts_with("prediction,p_0,p_+1\n"));
}
