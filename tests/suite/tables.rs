//! A table means the same however it is saved, and what is ambiguous in it gets a message.

use std::collections::BTreeMap;

use rushlight::candle::{Device, safetensors};
use serde_json::{Value, json};

use crate::command::{STANDARD_INPUT, Sandbox, number};
use crate::files::{House, gzip, houses, parquet, pets};
use crate::support::floats;

const QUICK: &str = "--out run --force --epochs 3 --hidden 8";

fn table(header: &str, row: impl Fn(House) -> String) -> String {
    format!("{header}\n{}", houses().map(|house| row(house) + "\n").collect::<String>())
}

fn clean() -> String {
    table("sold,town,area,garden,price", |House { day, town, area, garden, price }| {
        let area = area.map_or(String::new(), |area| area.to_string());
        format!("2023-03-{day:02},{town},{area},{garden},{price}")
    })
}

/// As a German spreadsheet saves it, but for the encoding.
fn german() -> String {
    table("sold;town;area;garden;price", |House { day, town, area, garden, price }| {
        let area = area.map_or("-".to_owned(), |area| area.to_string().replace('.', ","));
        let garden = if garden { "YES" } else { "NO" };
        format!("{day:02}.03.2023;{town};{area};{garden};{}.000,50", price as usize / 1000)
    })
}

fn variants() -> Vec<(&'static str, Vec<u8>)> {
    let clean = clean();
    let (header, rows) = clean.split_once('\n').unwrap();
    let each_line = |change: &dyn Fn(usize, &str) -> String| -> Vec<u8> {
        clean
            .lines()
            .enumerate()
            .map(|(at, line)| change(at, line) + "\n")
            .collect::<String>()
            .into()
    };
    let quoted = |quote: &str, between: &str| {
        each_line(&|_, line| {
            format!("{quote}{}{quote}", line.replace(',', &format!("{quote}{between}{quote}")))
        })
    };
    let american = table(header, |House { day, town, area, garden, price }| {
        let area = area.map_or("#N/A".to_owned(), |area| area.to_string());
        format!(
            "3/{day}/23,{town},{area},{},\"{},000.50\"",
            if garden { "T" } else { "F" },
            price as usize / 1000
        )
    });
    vec![
        ("gzip", gzip(clean.as_bytes())),
        ("byte-order mark", format!("\u{feff}{clean}").into()),
        ("UTF-16", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("Latin-1", clean.chars().map(|c| c as u8).collect()),
        (
            "decomposed accents",
            clean.replacen('ü', "u\u{308}", 3).replacen(' ', "\u{a0}", 2).into(),
        ),
        ("careless case", clean.replacen("New York", "new york", 2).into()),
        ("CRLF", clean.replace('\n', "\r\n").into()),
        ("CR", clean.replace('\n', "\r").into()),
        ("no last line end", clean.trim_end().into()),
        ("tabs", clean.replace(',', "\t").into()),
        ("bars", clean.replace(',', " | ").into()),
        ("runs of spaces", quoted("\"", "   ")),
        ("single quotes", quoted("'", ",")),
        ("spaces before quotes", quoted("\"", ", ")),
        ("empty rows", clean.replacen("\n", "\n\n,,\n", 3).into()),
        ("trailing separators", clean.replace('\n', ",,\n").into()),
        ("separators after rows alone", format!("{header}\n{}", rows.replace('\n', ",\n")).into()),
        ("a title", format!("Sales, by town\n# exported today\n\n{clean}").into()),
        ("a padded title", format!("Sales,,,,\nYear,2023,,,\n{clean}").into()),
        (
            "the header again",
            each_line(&|at, x| if at == 9 { format!("{header}\n{x}") } else { x.into() }),
        ),
        (
            "pandas's index",
            each_line(&|at, x| if at == 0 { format!(",{x}") } else { format!("{at},{x}") }),
        ),
        (
            "R's row names",
            each_line(&|at, x| if at == 0 { x.into() } else { format!("r{at},{x}") }),
        ),
        ("German", german().into()),
        ("American", american.into()),
        ("Parquet", parquet(parquet::basic::Compression::SNAPPY)),
    ]
}

fn weights(sandbox: &Sandbox, data: &str) -> BTreeMap<String, Vec<f32>> {
    sandbox.run(&format!("train {data} {QUICK}"));
    let tensors = safetensors::load(sandbox.path("run/model.safetensors"), &Device::Cpu).unwrap();
    tensors.into_iter().map(|(name, tensor)| (name, floats(&tensor))).collect()
}

/// Each column's type, use and detail.
fn columns(sandbox: &Sandbox, subject: &str) -> Vec<String> {
    let brief = |x: &Value| {
        ["type", "use", "detail"].map(|key| x[key].as_str().unwrap()).join(" ").trim().to_owned()
    };
    sandbox.json(&format!("inspect {subject}"))["columns"]
        .as_array()
        .unwrap()
        .iter()
        .map(brief)
        .collect()
}

fn with(table: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", table);
    sandbox
}

fn rows(header: &str, count: usize, row: impl Fn(usize) -> String) -> String {
    (0..count).fold(format!("{header}\n"), |table, at| table + &row(at) + "\n")
}

#[test]
fn every_way_of_saving_trains_the_same_weights() {
    let sandbox = with(clean());
    let expected = weights(&sandbox, "t.csv");
    for (name, bytes) in variants() {
        sandbox.write("variant", bytes);
        assert!(weights(&sandbox, "variant") == expected, "{name}");
    }
    sandbox.write("bare.csv", german().split_once('\n').unwrap().1);
    assert!(weights(&sandbox, "bare.csv") == expected);
    for bytes in [gzip(clean().as_bytes()), parquet(parquet::basic::Compression::SNAPPY)] {
        sandbox.write(STANDARD_INPUT, bytes);
        assert!(weights(&sandbox, "-") == expected);
    }
}

#[test]
fn every_way_of_saving_gets_the_same_predictions() {
    let sandbox = with(clean());
    sandbox.run(&format!("train t.csv {QUICK}"));
    let expected = sandbox.json("predict run t.csv");
    for (name, bytes) in variants() {
        sandbox.write("variant", bytes);
        assert_eq!(sandbox.json("predict run variant"), expected, "{name}");
    }
    sandbox.write("one.csv", "Garden;AREA;Town;Sold\n1;30,25;ZÜRICH;1 March 2023\n");
    assert_eq!(sandbox.json("predict run one.csv")["prediction"][0], expected["prediction"][0]);
}

#[test]
fn columns_are_typed_and_those_that_cannot_help_are_named() {
    let sandbox = with(rows(
        "n,user_id,code,note,same,none,tick,beds,age,at,fee,rate,len,y",
        60,
        |at| {
            let (code, beds) = (at * 7919 % 997, ["1", "2", "3", "4+"][at % 4]);
            let note = if at % 9 == 0 { format!("a remark about row {at}") } else { String::new() };
            let (tick, age) = (["1", ""][at % 2], ["20-29", "30-39", "NA"][at % 3]);
            let (n, user, hour) = (at + at / 5, code * 1000, at % 24);
            format!(
                "{n},{user},K{code}x,{note},7,,{tick},{beds},{age},{hour}:30,${code},{code}%,{code} mm,{}",
                at % 2
            )
        },
    ));
    let mut expected = [
        "number left_out row counter",
        "number left_out identifier",
        "category left_out identifier",
        "category left_out free text",
        "number left_out constant",
        "empty left_out empty",
        "category input 2 levels",
        "category input 4 levels",
        "category input 3 levels",
        "time input",
        "number input in $",
        "number input in %",
        "number input in mm",
        "category target 2 classes",
    ];
    assert_eq!(columns(&sandbox, "t.csv"), expected);

    let flags = "--keep n --categorical 3 --drop at --numeric tick --task regression";
    expected[0] = "number input";
    expected[2] = "category input 60 levels";
    expected[6] = "number input";
    expected[9] = "time left_out dropped";
    expected[13] = "number target";
    let (_, notes) = sandbox.run(&format!("train t.csv {QUICK} {flags}"));
    assert_eq!(columns(&sandbox, "run"), expected);
    assert!(
        notes.lines().any(|x| x.starts_with("same") && x.ends_with("left out  constant")),
        "{notes}"
    );
}

#[test]
fn a_marker_is_missing_among_numbers_and_a_category_among_text() {
    let sandbox = with("a,b,y\n1.5,NA,x\n ,Grvl,z\n?,None,x\n2.5,,NA\nNA,NA,z\n");
    let account = sandbox.json("inspect t.csv");
    let missing: Vec<_> =
        account["columns"].as_array().unwrap().iter().map(|x| x["missing"].clone()).collect();
    assert_eq!(
        (missing, &account["labels"]),
        (vec![json!(3), json!(1), json!(1)], &json!(["x", "z"]))
    );
    assert_eq!(columns(&sandbox, "t.csv")[..2], ["number input", "category input 4 levels"]);
}

#[test]
fn a_header_is_told_from_data() {
    for (table, first_name) in [
        ("Letter,1,2,3\nT,2,8,3\nI,5,12,3\n", "Letter"),
        ("colour,pet\ngrey,cat\nbrown,dog\ngrey,dog\n", "colour"),
        ("grey,cat\nbrown,dog\ngrey,dog\n", "1"),
        ("Results,,\n1.5,2,a\n2.5,7,b\n", "1"),
        ("1,24;0,875;0\n0,268;1,352;1\n1,567;0,867;0\n", "1"),
    ] {
        let (sandbox, rows) =
            (with(table), table.lines().count() - usize::from(!table.starts_with(['g', '1'])));
        let account = sandbox.json("inspect t.csv");
        assert_eq!(
            (&account["columns"][0]["name"], &account["rows"]),
            (&json!(first_name), &json!(rows)),
            "{table}"
        );
    }
    let sandbox = with("x\n#1#2#3#a\n#9#5#7#b\n#4#4#1#a\n");
    assert_eq!(sandbox.json("inspect t.csv --skip-lines 1 --delimiter # --no-header")["rows"], 3);
    assert_eq!(sandbox.json("inspect t.csv --skip-lines 1 --delimiter # --header")["rows"], 2);
}

#[test]
fn without_a_header_the_target_may_be_left_out_and_every_row_gets_a_prediction() {
    let sandbox = with("a,1,7,3\nb,9,5,7\n".repeat(9));
    sandbox.run("train t.csv --out run --target 1");
    sandbox.write("rows.csv", "1,7,3\n,,\n9,5,7\n\n");
    let predictions = &sandbox.json("predict run rows.csv")["prediction"];
    assert_eq!(
        (&predictions[0], &predictions[2], predictions.get(3)),
        (&json!("a"), &json!("b"), None)
    );
}

#[test]
fn a_lone_empty_cell_is_a_row_to_predict_for() {
    let sandbox = with("x,y\n1.5,a\n2.5,b\n");
    sandbox.run(&format!("train t.csv {QUICK}"));
    sandbox.write("rows.csv", "x\r\n1\r\n\"\"\r\n2\r\n\r\n");
    assert_eq!(sandbox.json("predict run rows.csv")["prediction"].as_array().unwrap().len(), 3);
}

#[test]
fn a_date_order_is_settled_once_and_never_guessed() {
    let sandbox = with("when,y\n01/02/2024,1.5\n03/04/2024,2.5\n05/06/2024,9\n");
    sandbox.fails("train t.csv", 1, "line 2, column `when`: `01/02/2024` is not clear: its day or");
    sandbox.run(&format!("train t.csv {QUICK} --day-first"));
    sandbox.write("twice.csv", "when\n01/02/2024\n2024-02-01\n");
    let predictions = &sandbox.json("predict run twice.csv")["prediction"];
    assert_eq!(predictions[0], predictions[1]);
    sandbox.write("other.csv", "when\n02/01/2024\n12/25/2024\n");
    sandbox.fails(
        "predict run other.csv",
        1,
        "line 3, column `when`: `12/25/2024` is not a date with",
    );
    assert_eq!(
        sandbox.json("predict run other.csv --month-first")["prediction"][0],
        predictions[0]
    );
}

#[test]
fn dots_may_join_a_date_or_a_time() {
    let sandbox = with("on;at;y\n10.03.04;10.03.04;a\n13.03.04;18.00.00;b\n11.03.04;21.45.30;a\n");
    assert_eq!(columns(&sandbox, "t.csv")[..2], ["date input day first", "time input"]);
}

#[test]
fn a_mark_that_could_be_either_is_never_guessed() {
    for table in ["a;y\n1.234;x\n12.500;z\n", "a,y\n\"1,234\",x\n\"12,500\",z\n"] {
        let sandbox = with(table);
        sandbox.fails("train t.csv", 1, "may start a fraction or group thousands (--decimal)");
        assert_eq!(columns(&sandbox, "t.csv --decimal comma")[0], "number input decimal comma");
    }
}

#[test]
fn a_stand_in_for_missing_targets_stops_training_but_zeros_and_caps_do_not() {
    let table = |odd: &str| {
        rows("x;y", 100, |at| {
            if at % 5 == 0 { format!("0,5;{odd}") } else { format!("{},5;{at},25", at % 7) }
        })
    };
    for odd in ["-200", "-1", "9999"] {
        let sandbox = with(table(odd).replacen(odd, &format!("{odd},0"), 1));
        sandbox.fails(
            "train t.csv",
            1,
            &format!("give --na={odd} if that means missing, or --keep"),
        );
        assert_eq!(
            sandbox.json(&format!("inspect t.csv --target y --na {odd}"))["columns"][1]["missing"],
            20
        );
        sandbox.run(&format!("train t.csv {QUICK} --na {odd}"));
        assert_eq!(sandbox.json("eval run t.csv")["rows"], 80);
        sandbox.run(&format!("train t.csv {QUICK} --keep y"));
    }
    for ordinary in ["0", "100"] {
        with(table(ordinary)).run(&format!("train t.csv {QUICK}"));
    }
}

#[test]
fn a_count_is_never_predicted_below_zero() {
    let sandbox = with(rows("x,y", 50, |at| format!("{at}.5,{at}")));
    sandbox.run("train t.csv --out run --recipe plain --lr 0.1 --hidden=");
    sandbox.write("far.csv", "x\n-1000\n");
    assert_eq!(number(&sandbox.json("predict run far.csv")["prediction"][0]), 0.0);
}

#[test]
fn a_table_larger_than_its_sample_is_read_whole() {
    let count = 250_000;
    let table = rows("n,key,text,x,y", count, |at| {
        let (x, y) =
            (if at == 200_001 { "" } else { "1.5" }, if at == 123_456 { 2 } else { at % 2 });
        format!(
            "{at},k{},\"a,\n{}\",{}{x},{y}",
            at * 7 % 50_021,
            at % 3,
            if x.is_empty() { "" } else { ["1", "2"][at % 2] }
        )
    });
    let sandbox = with(&table);
    let account = sandbox.json("inspect t.csv");
    assert_eq!((&account["rows"], &account["inputs"]), (&json!(count), &json!(4)));
    assert_eq!(
        (&account["labels"], &account["columns"][3]["missing"]),
        (&json!(["0", "1", "2"]), &json!(1))
    );
    sandbox.write("t.csv", table + "0,k,a,oops,1\n");
    sandbox.fails("train t.csv", 1, "line 500002, column `x`: `oops` is not a finite number");
}

#[test]
fn a_table_that_cannot_be_trained_on_can_be_inspected() {
    let sandbox = with("x,when\n1.5,2024-01-05\n2.5,2024-01-09\n");
    assert_eq!(columns(&sandbox, "t.csv"), ["number input", "date input"]);
    sandbox.fails("train t.csv", 1, "`when` holds dates or times; give --target");
    sandbox.write("t.csv", "x,y\n1.5,a\n2.5,b\noops,a\n");
    assert_eq!(columns(&sandbox, "t.csv")[0], "number left_out unreadable");
    sandbox.fails("inspect t.csv --target y", 1, "line 4, column `x`");
}

#[test]
fn labels_that_look_alike_are_pointed_out() {
    let (_, notes) = with(pets() + "1,grey.,cat.\n").run("train t.csv --epochs 1");
    assert!(
        notes.contains("`cat` and `cat.` are") && notes.contains("`grey` and `grey.` are"),
        "{notes}"
    );
}

#[test]
fn spellings_of_one_number_are_one_class() {
    let sandbox = with("x,y\n1,-0\n2,0.0\n3,+1\n4,1\n5,None\n");
    sandbox.run("train t.csv --out run --epochs 1");
    assert!(sandbox.run("predict run t.csv").0.starts_with("prediction,p_0,p_+1\n"));
}

#[test]
fn a_number_that_means_missing_does_so_in_any_notation() {
    let sandbox = Sandbox::new();
    let cells = ["-999", "-999.0", "−999", "(999)", "-9.99E+02", "999", "1.5", "-99"];
    sandbox.write(
        "t.csv",
        cells
            .iter()
            .zip(0..)
            .fold("x,y\n".to_owned(), |csv, (x, y)| format!("{csv}{x},{}\n", y % 2)),
    );
    assert_eq!(sandbox.json("inspect t.csv --na=-999")["columns"][0]["missing"], 5);
}

#[test]
fn a_table_of_many_columns_keeps_its_separator() {
    let sandbox = Sandbox::new();
    for (separator, width) in [(",", 1100), (" ", 120), (" ", 1100), (";", 1100), (",", 25_000)] {
        let line = |cell: &dyn Fn(usize) -> String| {
            (0..width).map(cell).collect::<Vec<_>>().join(separator) + "\n"
        };
        let mark = if separator == ";" { ',' } else { '.' };
        let cell = |row, col| format!("-{}{mark}{}", (row + col) % 7, row * col % 89);
        let rows = (0..30).map(|row| line(&|col| cell(row, col)));
        sandbox.write("wide.txt", line(&|col| format!("g{col}")) + &rows.collect::<String>());
        let found = sandbox.json("inspect wide.txt");
        assert_eq!(found["columns"].as_array().unwrap().len(), width, "{separator:?}");
    }
}
