#![allow(dead_code, unused_variables)]

struct Order { price: u32, weight: u64, shelf: u64 }

fn plain(a: i8, flag: bool, real: f64, order: &Order, text: &str, b: u64, c: i32, d: i64) -> u64 { b }

fn large(a: u32, b: i64) -> Order { Order { price: a, weight: 1, shelf: 2 } }

fn optional(a: u32, b: i64) -> Option<i64> { Some(b) }

fn unsure(a: u32, pair: (u8, u64), b: i64) {}

fn main() {
    let order = large(7, -8);
    plain(-1, true, 0.5, &order, "text", 2, -3, 4);
    optional(9, -10);
    unsure(11, (1, 2), 12);
}
