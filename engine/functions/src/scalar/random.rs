//! Random values. With a seed, morsel number n gets the values that partition number n gets in
//! Spark.

use rand_mt::Mt;
use tributary_plan::{
    DataType, DataType as T, Error, Expr, Result, Settings, Value, current_morsel,
};

use super::hash::murmur3;
use crate::bind::{Builtins, Call};
use crate::coerce;
use crate::errors::{check_string_size, invalid_parameter};
use crate::kernels::Items;

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("rand random", |call| {
        let (call, mut random) = seeded(call, 0)?;
        call.apply_in_sequence(move |_: Option<i64>| random.double())
    });
    functions.binder("randn", |call| {
        let (call, mut random) = seeded(call, 0)?;
        call.apply_in_sequence(move |_: Option<i64>| random.gaussian())
    });
    functions.binder("uniform", uniform);
    functions.binder("randstr", |call| {
        let (mut call, mut random) = seeded(call, 1)?;
        call.coerce(0, &T::Int)?;
        let length = usize::try_from(call.constant(0)?.as_integer().unwrap_or(0));
        let length = length.map_err(|_| invalid_parameter("randstr", "the length is negative"))?;
        check_string_size(length)?;
        call.settings.memory.check_value("a value", length)?;
        call.apply_in_sequence(move |_: Option<i32>, _: Option<i64>| {
            const LETTERS: &[u8] =
                b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
            let mut letter = || LETTERS[((random.bits(32) as i32) % 62).unsigned_abs() as usize];
            (0..length)
                .map(|_| char::from(letter()))
                .collect::<String>()
        })
    });
    functions.binder("uuid", |call| {
        // A made-up seed has too few bits for an id that must never repeat.
        if call.args.is_empty() {
            return call
                .nondeterministic()
                .apply(|| uuid::Uuid::new_v4().to_string());
        }
        let (call, Random { seed, .. }) = seeded(call, 0)?;
        let mut twister = Twister::new(seed);
        call.apply_in_sequence(move |_: Option<i64>| {
            let bits = (0..4).fold(0, |bits: u128, _| bits << 32 | u128::from(twister.bits(32)));
            let id = uuid::Builder::from_random_bytes(bits.to_be_bytes());
            id.into_uuid().to_string()
        })
    });
    functions.binder("shuffle", |call| {
        let (call, Random { seed, .. }) = seeded(call, 1)?;
        let mut twister = Twister::new(seed);
        let data_type = T::array(call.array(0)?);
        let call = call.returning(data_type.clone());
        call.apply_in_sequence(move |items: Items, _: Option<i64>| {
            let DataType::Array(element) = &data_type else {
                unreachable!("checked above")
            };
            let mut items: Vec<_> = items.map(|item| item.value(element)).collect();
            for last in 0..items.len() {
                items.swap(last, twister.below(last as u32 + 1) as usize);
            }
            items
        })
    });
}

/// Takes the constant seed that may follow the `required` arguments, or makes one up.
fn seeded(call: Call, required: usize) -> Result<(Call, Random)> {
    let made_up = Value::Integer(call.settings.seeds.draw() as i64);
    let mut call = call.defaults(required, [Expr::literal(made_up, T::BigInt)])?;
    if *call.type_of(required) != T::Int {
        call.require(required, &T::BigInt)?;
    }
    let unfoldable = || Error::new("SEED_EXPRESSION_IS_UNFOLDABLE", "a seed must be a constant");
    let seed = call.known(required).ok_or_else(unfoldable)?;
    let random = Random {
        seed: seed.as_integer().unwrap_or(0),
        morsel: None,
        state: 0,
        spare_gaussian: None,
    };
    Ok((call.nondeterministic(), random))
}

fn uniform(call: Call) -> Result<Expr> {
    let (mut call, mut random) = seeded(call, 2)?;
    let (least, greatest) = (call.numeric(0)?, call.numeric(1)?);
    call.constant(0).and(call.constant(1))?;
    let legacy = Settings {
        ansi: false,
        ..call.settings.clone()
    };
    let data_type = coerce::wider_type(&least, &greatest, &legacy).unwrap_or(T::Double);
    let settings = call.settings;
    let number = call.apply_in_sequence(move |least: f64, greatest: f64, _: Option<i64>| {
        least + (greatest - least) * random.double()
    })?;
    coerce::implicit_cast(number, &data_type, settings)
}

/// A xorshift generator, seeded as Spark seeds its own.
#[derive(Clone)]
struct Random {
    seed: i64,
    morsel: Option<usize>,
    state: u64,
    spare_gaussian: Option<f64>,
}

impl Random {
    fn follow_morsel(&mut self) {
        let morsel = current_morsel();
        if self.morsel.replace(morsel) != Some(morsel) {
            let seed = self.seed.wrapping_add(morsel as i64).to_be_bytes();
            let low = murmur3(&seed, 0x3c07_4a61);
            self.state = u64::from(murmur3(&seed, low)) << 32 | u64::from(low);
            self.spare_gaussian = None;
        }
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.follow_morsel();
        let state = &mut self.state;
        *state ^= *state << 21;
        *state ^= *state >> 35;
        *state ^= *state << 4;
        *state & ((1 << count) - 1)
    }

    fn double(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1u64 << 53) as f64
    }

    /// Marsaglia's polar method, which gives two values at a time.
    fn gaussian(&mut self) -> f64 {
        self.follow_morsel();
        if let Some(spare) = self.spare_gaussian.take() {
            return spare;
        }
        loop {
            let (x, y) = (2.0 * self.double() - 1.0, 2.0 * self.double() - 1.0);
            let square = x * x + y * y;
            if square < 1.0 && square > 0.0 {
                let factor = (-2.0 * libm::log(square) / square).sqrt();
                self.spare_gaussian = Some(y * factor);
                return x * factor;
            }
        }
    }
}

/// The Mersenne Twister of Apache Commons Math, which Spark has for `uuid` and `shuffle`.
#[derive(Clone)]
struct Twister {
    seed: i64,
    morsel: Option<usize>,
    state: Mt,
}

impl Twister {
    fn new(seed: i64) -> Self {
        Self {
            seed,
            morsel: None,
            state: Mt::default(),
        }
    }

    fn bits(&mut self, count: u32) -> u32 {
        let morsel = current_morsel();
        if self.morsel.replace(morsel) != Some(morsel) {
            let seed = self.seed.wrapping_add(morsel as i64);
            self.state = Mt::new_with_key([(seed >> 32) as u32, seed as u32]);
        }
        self.state.next_u32() >> (32 - count)
    }

    fn below(&mut self, bound: u32) -> u32 {
        if bound.is_power_of_two() {
            return ((u64::from(bound) * u64::from(self.bits(31))) >> 31) as u32;
        }
        // A draw from the last, incomplete run of `bound` numbers would favour the small ones.
        loop {
            let bits = self.bits(31);
            if bits - bits % bound + (bound - 1) < 1 << 31 {
                return bits % bound;
            }
        }
    }
}
