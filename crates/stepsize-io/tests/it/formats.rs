use crate::{assert_refused, doubles, file, npy, npz, read, sparse_arrays};

#[test]
fn npy_in_either_order_and_byte_order() {
    let by_rows = read(doubles("(2, 3)", &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), "-t last");
    assert_eq!((&by_rows.x, &by_rows.y), (&vec![vec![1.0, 2.0], vec![4.0, 5.0]], &vec![3.0, 6.0]));
    assert_eq!(read(npy(">i2", true, "(2, 3)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]), "-t 3"), by_rows);
}

#[test]
fn npy_headers_are_not_trusted() {
    assert_refused(doubles("(1000000000000, 3)", &[1.0; 6]), "-t 3", "cut short");
    assert_refused(npy("<f8", true, "(1000000000000, 3)", &[]), "-t 3", "MB of memory");
    assert_refused(doubles("(2, 99999999999)", &[]), "-t 3", "1 to 1,000,000");
    assert_refused(npy("|O", false, "(1, 2)", &[0; 16]), "-t 1", "not real numbers");
    assert_refused(doubles("(2, 2)", &[1.0, 2.0, f64::INFINITY, 4.0]), "-t 2", "row 2, column \"1\"");
}

#[test]
fn npz_dense_and_sparse() {
    let names = npy("<U1", false, "(2,)", b"a\0\0\0b\0\0\0");
    let arrays = [
        ("X", doubles("(2, 2)", &[0.0, 2.0, 3.0, 0.0])),
        ("y", doubles("(2,)", &[5.0, 6.0])),
        ("columns", names),
    ];
    let (dense, sparse) = (read(npz(&arrays), ""), read(npz(&sparse_arrays()), ""));
    assert_eq!(dense.names, ["a", "b"]);
    assert_eq!((dense.x, dense.y), (sparse.x, sparse.y));
}

#[test]
fn libsvm_counts_from_zero_or_one() {
    let from_one = read("# made by hand\n+1 qid:3 3:0.5 1:2 # note\n\n-1\n", "");
    assert_eq!(from_one.x, [[2.0, 0.0, 0.5], [0.0; 3]]);
    assert_eq!((from_one.y, from_one.lines), (vec![1.0, -1.0], vec![2, 4]));
    assert_eq!(read("1 0:2 2:0.5\r\n-1\r\n", "").x, from_one.x);
    assert_refused("1 1:2\n1 2:x\n", "", "line 2: \"2:x\"");
    assert_refused("1 1:2 1:3\n", "", "comes twice");
    assert_refused("1 1:2 999999999999:3\n", "", "past the limit");
}

#[test]
fn matrix_market_with_targets_from_a_second_file() {
    let y = file("%%MatrixMarket matrix array real general\n2 1\n5\n6\n");
    let line = format!("--targets-from {}", y.path().display());
    for body in [
        "coordinate real general\n% note\n2 2 4\n2 1 3\n1 2 1\n1 1 7\n1 2 2\n",
        "coordinate integer symmetric\n2 2 2\n1 1 7\n2 1 3\n",
        "array real symmetric\n2 2\n7\n3\n0\n",
    ] {
        let table = read(format!("%%MatrixMarket matrix {body}"), &line);
        assert_eq!((table.x, table.y), (vec![vec![7.0, 3.0], vec![3.0, 0.0]], vec![5.0, 6.0]));
    }
    for (body, message) in [
        ("2 2 2\n1 1 7\n", "promises 2 entries"),
        ("2 2 1\n3 1 7\n", "line 3"),
        ("3 2 1\n1 1 7\n", "3 rows but the targets have 2"),
        ("99999999999999 2 1\n1 1 7\n", "MB of memory"),
    ] {
        assert_refused(format!("%%MatrixMarket matrix coordinate real general\n{body}"), &line, message);
    }
}

#[test]
fn targets_from_a_text_file_join_by_row() {
    let y = file("y\n1\nNA\n3\n");
    let line = format!("--targets-from {}", y.path().display());
    assert_eq!(read("a,b\n1,2\n3,4\n5,6\n", &line).x, [[1.0, 2.0], [5.0, 6.0]]);
    assert_refused("a,b\n1,2\n3,4\n5,6\n7,8\n", &line, "4 rows but the targets have 3");
}
