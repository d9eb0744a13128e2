//! The same images give the same model, however it is saved.

use crate::command::Sandbox;
use crate::files::{gzip, idx, images, npy, npz};

fn model(sandbox: &Sandbox, data: &str) -> Vec<u8> {
    sandbox.run(&format!("train {data} --out run --force --epochs 20 --hidden 32 --lr 0.02"));
    sandbox.read("run/model.safetensors")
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
