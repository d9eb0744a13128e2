//! Downloads, from a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use crate::command::Sandbox;
use crate::commands::FASHION_MNIST;
use crate::files::gzip;

/// Answers every request with `respond`'s status and body, and reports the paths asked for.
fn serve(sandbox: &mut Sandbox, respond: fn(&str) -> (u32, Vec<u8>)) -> Receiver<String> {
    let (listener, (asked, paths)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    sandbox.mirror = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request[0].split(' ').nth(1).unwrap();
            let (status, body) = respond(path);
            let _ = asked.send(path.to_owned());
            let head = format!(
                "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    paths
}

#[test]
#[ignore = "needs Debian's dataset-fashion-mnist"]
fn a_set_is_downloaded_once() {
    let mut sandbox = Sandbox::new();
    let paths = serve(&mut sandbox, |path| {
        (200, std::fs::read(path.replacen("/fashion-mnist", FASHION_MNIST, 1)).unwrap())
    });
    let (_, notes) = sandbox.run("train fashion-mnist --out run --epochs 1 --hidden 8");
    assert!(notes.contains("downloading train-images-idx3-ubyte.gz"), "{notes}");
    assert_eq!(sandbox.json("eval run fashion-mnist")["rows"], 10_000);
    assert_eq!(paths.try_iter().count(), 4);
}

#[test]
fn a_failed_download_says_where_to_put_the_files_and_keeps_nothing() {
    let mut sandbox = Sandbox::new();
    let check = |sandbox: &Sandbox, expected| {
        let message = sandbox.fails("train mnist", 1, expected);
        let (_, folder) = message.trim_end().split_once("train-images-idx3-ubyte.gz in ").unwrap();
        assert!(folder.ends_with("rushlight/datasets/mnist"), "{message}");
        assert_eq!(std::fs::read_dir(folder).unwrap().count(), 0);
    };
    check(&sandbox, "cannot download");
    serve(&mut sandbox, |_| (404, vec![]));
    check(&sandbox, "404");
    serve(&mut sandbox, |_| (200, gzip(b"something else")));
    check(&sandbox, "its checksum is wrong");
    serve(&mut sandbox, |_| (200, gzip(b"something else")[..20].into()));
    check(&sandbox, "cannot download");
}
