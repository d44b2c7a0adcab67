//! Logs as people and trackers write them, whole and damaged.

use std::fs;
use std::path::{Path, PathBuf};

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus as Generator;
use stepsize::fitted::Logged;
use stepsize::{Request, Result, Silent};
use stepsize_io::{LogOptions, Logs, Origin};

use crate::file;
use crate::mutations::{mutate, tries};

fn written_by_tools(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/python/fixtures/logs").join(name)
}

fn read_path(path: &Path) -> Result<Logs> {
    Logs::read(&[(None, Origin::File(path))], &LogOptions::default(), &Silent)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Logs> {
    read_path(file(bytes).path())
}

/// A header, and what `row` makes of the step, the rate and the loss at each of eight steps.
fn text(header: &str, row: impl Fn(u32, f64, f64) -> String) -> String {
    let rows = (1..=8).map(|i| row(10 * i, 1.0 / f64::from(1 << i), 2.0 + 1.0 / f64::from(1 << i)) + "\n");
    rows.fold(header.into(), |text, row| text + &row)
}

fn plain() -> String {
    text("step,lr,loss\n", |t, lr, loss| format!("{t},{lr},{loss}"))
}

#[test]
fn every_layout_gives_the_same_run() {
    let expected = read(plain()).unwrap().runs.remove(0);
    assert_eq!((expected.rates[1], expected.losses[1]), ((20.0, 0.25), (20.0, 2.25)));
    let layouts = [
        text("iter;Learning Rate;valLoss\r\n", |t, lr, loss| format!("{t};{lr};{loss}\r").replace('.', ",")),
        text(
            ",_step,trainer/global_step,lr-Adam/pg1,lr-Adam/pg2,lr-Adam-momentum,loss,val/loss,val/loss_aux\n",
            |t, lr, loss| {
                format!("{t},{0},{t},{1},{lr},0.9,9,,\n{t},{0},{t},,,,,{loss},7", t / 10, lr / 10.0)
            },
        ),
        text(
            "\"Step\",\"a - lr\",\"a - lr__MIN\",\"a - eval/loss\",\"a - eval/loss__MAX\"\n",
            |t, lr, loss| format!("\"{t}\",\"{lr}\",\"0\",\"{loss}\",\"9\""),
        ),
        text("run_id,key,value,step\n", |t, lr, loss| {
            format!("r,lr,{lr},{t}\nr,acc,0.5,{t}\nr,val_loss,{loss},{t}")
        }),
        text("step,split,lr,loss\n", |t, lr, loss| format!("{t},train,{lr},9\n{t},val,,{loss}")),
        text("step,lr,loss\n", |t, lr, loss| {
            format!("{t},{lr},{loss}{}", if t == 40 { "\nstep,lr,loss" } else { "" })
        }),
        text("", |t, lr, loss| {
            format!(r#"{{"step": {t}, "lr": [{lr}, 7], "val": {{"loss": {loss}}}, "grad": NaN}}"#)
        }),
        text("[", |t, lr, loss| format!(r#"{{"step": {t}, "lr": "{lr}", "loss": {loss}, "note": null}},"#))
            + "{}]",
    ];
    for layout in layouts {
        let runs = read(&layout).unwrap_or_else(|error| panic!("{layout}{error}")).runs;
        assert_eq!(
            (runs.len(), &runs[0].rates, &runs[0].losses),
            (1, &expected.rates, &expected.losses),
            "{layout}"
        );
    }
}

#[test]
fn a_restart_replaces_its_steps_and_a_new_beginning_is_a_new_run() {
    let logs = read(plain() + "70,0.5,1.5\n80,0.5,1.25\n90,0.5,1.125\n").unwrap();
    assert_eq!(logs.runs[0].losses[5..], [(60.0, 2.015625), (70.0, 1.5), (80.0, 1.25), (90.0, 1.125)]);
    assert!(logs.notes[0].contains("2 repeated steps"));
    let twice = read(plain() + &text("", |t, lr, loss| format!("{t},{lr},{}", loss + 1.0))).unwrap().runs;
    assert_eq!((twice[0].losses[0].1, twice[1].losses[0].1), (2.5, 3.5));
}

#[test]
fn a_loss_that_becomes_nan_is_kept() {
    let loss = |t: u32, loss: f64, nan: &str| if t > 40 { nan.into() } else { loss.to_string() };
    for log in [
        text("step,lr,loss\n", |t, lr, value| format!("{t},{lr},{}", loss(t, value, "nan"))),
        text("step,lr,loss\n", |t, lr, value| format!("{t},{lr},{}", loss(t, value, "inf"))),
        text("", |t, lr, value| format!(r#"{{"step": {t}, "lr": {lr}, "loss": {}}}"#, loss(t, value, "NaN"))),
        text("", |t, lr, value| {
            format!(r#"{{"step":{t},"loss":{},"lr":{lr}}}"#, loss(t, value, "-Infinity"))
        }),
    ] {
        let (step, loss) = read(&log).unwrap().runs[0].losses[4];
        assert!(step == 50.0 && !loss.is_finite(), "{log}");
    }
}

#[test]
fn what_is_no_log_is_refused_by_its_cause() {
    for (log, cause) in [
        (
            text("step,a,b\n", |t, lr, loss| format!("{t},{lr},{loss}")),
            "no loss has values among \"step\", \"a\", \"b\"",
        ),
        (text("t,lr,loss\n", |t, lr, loss| format!("{t},{lr},{loss}")), "--step-column"),
        (plain().replace("2.125", "tensor(2.125)"), "line 4: \"loss\" holds \"tensor(2.125)\""),
        (plain().replace("30,", "-30,"), "holds -30, which is no step"),
        ("{\"step\": 1, \"loss".into(), "line 1 column"),
    ] {
        let error = read(&log).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_log_that_is_cut_off_anywhere_gives_its_whole_rows() {
    let lines = text("", |t, lr, loss| format!(r#"{{"step": {t}, "lr": {lr}, "loss": {loss}}}"#));
    let table = text("step,lr,loss\n", |t, lr, loss| format!("{t},{lr},{loss:.8}"));
    let real = ["trainer/trainer_state.json", "trainer/events/events.out.tfevents.0"];
    for bytes in real
        .map(|name| fs::read(written_by_tools(name)).unwrap())
        .into_iter()
        .chain([lines.into(), table.into()])
    {
        let (whole, mut noted) = (read(&bytes).unwrap().runs.remove(0), 0);
        for length in (bytes.len() * 3 / 4..bytes.len()).step_by(1 + bytes.len() / 500) {
            let Logs { runs, notes } = read(&bytes[..length]).unwrap();
            assert!(
                whole.losses.starts_with(&runs[0].losses) && 2 * runs[0].losses.len() > whole.losses.len()
            );
            noted += usize::from(notes.len() > 1);
        }
        assert!(noted > 30, "{noted}");
    }
}

#[test]
fn damaged_logs_are_refused_or_give_finite_advice() {
    let lines = text("", |t, lr, loss| {
        format!(r#"{{"step": {t}, "lr": [{lr}], "a": {{"loss": {loss}, "b": NaN}}}}"#)
    });
    let real = [
        "lightning/metrics.csv",
        "lightning/mlflow.csv",
        "lightning/events/events.out.tfevents.0",
        "trainer/checkpoint-200/trainer_state.json",
    ];
    let originals = real
        .map(|name| fs::read(written_by_tools(name)).unwrap())
        .into_iter()
        .chain([lines.into(), plain().into()]);
    for original in originals {
        let (mut random, mut advised) = (Generator::seed_from_u64(7), 0);
        for _ in 0..tries() / 5 {
            let bytes = mutate(&original, &mut random);
            let advice = read(&bytes)
                .and_then(|logs| logs.fit(&Logged::default())?.fitted.advise(&Request::default()));
            if let Ok(advice) = advice {
                assert!(advice.curve.curve.final_loss.is_finite(), "{}", bytes.escape_ascii());
                advised += 1;
            }
        }
        assert!(advised > 0);
    }
}
