//! The `table` recipe: its members, its verdict and its report.

use rushlight::candle::{Device, safetensors};
use rushlight_autograd::random::Key;
use serde_json::{Value, json};

use crate::command::{Sandbox, number};
use crate::files::pets;
use crate::support::{devices, floats};

const QUICK: &str = "--out run --force --hidden 32,32 --epochs 30";

/// A table of `count` rows, each made from four uniform numbers.
fn drawn(header: &str, count: u32, row: impl Fn([f32; 4]) -> String) -> Sandbox {
    let draw = |at| [0, 1, 2, 3].map(|stream| Key::new(1, 0, stream).uniform(at));
    let sandbox = Sandbox::new();
    sandbox.write(
        "t.csv",
        (0..count).fold(format!("{header}\n"), |csv, at| csv + &row(draw(at)) + "\n"),
    );
    sandbox
}

fn warnings(run: &Value) -> String {
    run["verdict"]["warnings"].to_string()
}

#[test]
fn it_learns_a_sharp_edge_and_a_gap_despite_an_outlier_and_says_what_matters() {
    let sandbox = drawn("edge,noise,gappy,y", 1200, |[a, b, c, d]| {
        let (noise, gappy) =
            (if b < 0.002 { 1e9 } else { b }, if c < 0.3 { String::new() } else { d.to_string() });
        format!(
            "{a},{noise},{gappy},{}",
            f32::from((0.4..0.5).contains(&a)) * 10.0 + f32::from(c < 0.3) * 3.0 + 0.5
        )
    });
    for device in devices() {
        let run = sandbox.json(&format!("train t.csv {QUICK} --device {device}"));
        let (own, verdict) = (&run["validation"], &run["verdict"]);
        assert!(number(&own["r2"]) > 0.9 && own["rows"] == 1200 && run["members"] == 6, "{run}");
        assert!(
            number(&verdict["constant"]["r2"]).abs() < 0.01
                && number(&verdict["standard_error"]) > 0.0
        );
        let order: Vec<_> =
            verdict["importance"].as_array().unwrap().iter().map(|x| &x["column"]).collect();
        assert_eq!(
            (order, warnings(&run)),
            (vec![&json!("edge"), &json!("gappy"), &json!("noise")], "[]".into())
        );
        assert!(number(&sandbox.json(&format!("eval run t.csv --device {device}"))["r2"]) > 0.9);
    }
}

#[test]
fn the_verdict_names_a_leak_and_owns_up_to_noise() {
    let leaky = drawn("casual,weather,registered,total", 600, |[a, b, c, _]| {
        let (casual, registered) = ((a * 100.0) as u32, (c * 300.0) as u32);
        format!("{casual},{b},{registered},{}", casual + registered)
    });
    let said = warnings(&leaky.json(&format!("train t.csv {QUICK}")));
    assert!(said.contains("follows almost exactly from `casual`, `registered`:"), "{said}");
    let noise = drawn("a,b,y", 600, |[a, b, c, _]| format!("{a},{b},{c}"));
    assert!(
        warnings(&noise.json(&format!("train t.csv {QUICK}")))
            .contains("no better than a constant")
    );
}

#[test]
fn a_member_depends_neither_on_the_threads_nor_on_the_others() {
    let sandbox = Sandbox::new();
    let member = |flags: &str, index: usize| {
        sandbox.run(&format!("train penguins --out run --force --hidden 16 --epochs 3 {flags}"));
        let tensors =
            safetensors::load(sandbox.path("run/model.safetensors"), &Device::Cpu).unwrap();
        floats(&tensors[&format!("members.{index}.layers.0.weight")])
    };
    let second = member("--members 2 --threads 1", 1);
    assert!(second == member("--members 5 --threads 3", 1) && second != member("--members 2", 0));
}

#[test]
fn on_shared_validation_rows_the_score_is_the_saved_ensembles() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox.write("others.csv", "size,colour,pet\n9,grey,cat\n14,grey,dog\n");
    for recipe in ["plain", "table"] {
        let run = sandbox.json(&format!(
            "train pets.csv {QUICK} --recipe {recipe} --members 3 --validation others.csv"
        ));
        assert_eq!(sandbox.json("eval run others.csv"), run["validation"]);
        let account = sandbox.json("inspect run");
        assert_eq!((&account["recipe"], &account["members"]), (&json!(recipe), &json!(3)));
    }
}

#[test]
fn a_sweep_keeps_its_best_member_and_outlives_divergence() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox.write("others.csv", "size,colour,pet\n9,grey,cat\n14,brown,dog\n");
    for recipe in ["plain", "table"] {
        let run = sandbox.json(&format!(
            "train pets.csv {QUICK} --recipe {recipe} --sweep 5 --validation others.csv"
        ));
        let entries = run["leaderboard"].as_array().unwrap();
        let losses: Vec<_> = entries.iter().map(|x| number(&x["validation"]["log_loss"])).collect();
        assert!(
            losses.len() == 5 && losses.is_sorted() && entries[0]["lr"] != entries[1]["lr"],
            "{run}"
        );
        assert_eq!(sandbox.json("eval run others.csv"), entries[0]["validation"]);
    }
    let run = sandbox
        .json("train diabetes --recipe plain --optimizer sgd --lr 0.3 --epochs 3 --sweep 16");
    let [first, last] = [0, 15].map(|place| &run["leaderboard"][place]["validation"]);
    assert!(!first.is_null() && last.is_null(), "{run}");
    sandbox.fails("train diabetes --sweep 4 --validation 0", 1, "--sweep needs validation rows");
}

#[test]
fn a_time_limit_only_ever_shortens_a_run() {
    let sandbox = Sandbox::new();
    let model = |flags: &str| {
        let run = sandbox.json(&format!("train penguins --out run --force --hidden 16 {flags}"));
        assert_eq!(sandbox.json("eval run penguins")["rows"], 344);
        (number(&run["epochs"]), sandbox.read("run/model.safetensors"))
    };
    assert!(model("--epochs 5 --time-limit 100h") == model("--epochs 5"));
    assert_eq!(model("--epochs 100000000 --time-limit 0").0, 1.0);
}

#[test]
fn tiny_tables_get_a_model() {
    let sandbox = Sandbox::new();
    for table in [
        "x,y\n0,a\n1,b\n",
        "x,y\n0,0.5\n1,2.5\n",
        "x,y\n0,a\n1,b\n2,a\n",
        "x,y\n1,0.5\n1,0.5\n1,0.5\n",
    ] {
        sandbox.write("t.csv", table);
        sandbox.run(&format!("train t.csv {QUICK}"));
        assert!(!sandbox.run("predict run t.csv").0.contains("NaN"), "{table}");
    }
}

#[test]
fn the_report_has_its_charts_and_keeps_names_as_text() {
    let sandbox = drawn("<script>a,b,<img>y", 200, |[a, b, ..]| {
        format!("{a},{b},{}", ["<b>", "&c"][usize::from(a < 0.5)])
    });
    for (flags, charts) in [("", 4), ("--target b", 5), ("--validation 0", 1)] {
        sandbox.run(format!("train t.csv {QUICK} {flags}").trim_end());
        let page = String::from_utf8(sandbox.read("run/report.html")).unwrap();
        assert!(
            page.contains("&lt;script&gt;a")
                && !["<script", "<img", "<b>"].iter().any(|tag| page.contains(tag))
        );
        assert!(
            page.matches("<svg").count() >= charts - usize::from(flags.contains("target")),
            "{flags}"
        );
    }
}

#[test]
fn rows_count_by_their_weight_in_training_and_in_scores() {
    let sandbox = Sandbox::new();
    let rows = "1,0,1\n1,1,3\n".repeat(200);
    sandbox.write("data.csv", format!("x,label,w\n{rows}1,0,0\n1,,\n"));
    sandbox.write("bare.csv", "x,label\n1,0\n1,1\n");
    for flags in
        ["--recipe plain --batch 1 --epochs 9", "--hidden 8", "--task regression --hidden 8"]
    {
        let (_, notes) =
            sandbox.run(&format!("train data.csv --weight w --out run --force {flags}"));
        assert!(notes.contains("2 of 402 rows have no `label` or no weight"), "{notes}");
        let answers = sandbox.run("predict run bare.csv").0;
        let chance: f64 = answers.trim_end().rsplit([',', '\n']).next().unwrap().parse().unwrap();
        assert!((chance - 0.75).abs() < 0.03, "{flags}: {chance}");
    }
    let rmse = |data| sandbox.json(&format!("eval run {data}"))["rmse"].as_f64().unwrap();
    assert!((rmse("data.csv") - 0.433).abs() < 0.01 && (rmse("bare.csv") - 0.559).abs() < 0.02);

    for (weight, cause) in
        [("-1", "line 3, column `w`: `-1` is not a weight"), ("", "`` is not a weight")]
    {
        sandbox.write("bad.csv", format!("x,label,w\n1,0,1\n2,1,{weight}\n"));
        sandbox.fails("train bad.csv --weight w", 1, cause);
    }
    sandbox.fails("train data.csv --weight w --target 3", 1, "both the target and the weight");
}
