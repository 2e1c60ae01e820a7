//! A safetensors file, read a part at a time. The library reads one only whole, or through `unsafe`.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device, Tensor};
use serde::Deserialize;

use super::model::WEIGHTS;

const LARGEST_HEADER: u64 = 16 << 20;
const SAMPLES: u64 = 16;

pub struct Weights {
    file: File,
    /// Where the header ends.
    start: u64,
    entries: HashMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Weights {
    pub fn open(folder: &Path) -> Result<Self> {
        let (file, mut length) = (File::open(folder.join(WEIGHTS))?, [0; 8]);
        file.read_exact_at(&mut length, 0)?;
        let (length, size) = (u64::from_le_bytes(length), file.metadata()?.len());
        ensure!(
            length <= LARGEST_HEADER,
            "it is no safetensors file; a clone without Git LFS has only a pointer"
        );
        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, 8)?;
        let mut entries = HashMap::new();
        for (name, entry) in serde_json::from_slice::<HashMap<String, Entry>>(&header)? {
            let [from, to] = entry.data_offsets;
            ensure!(from <= to && to <= size.saturating_sub(8 + length), "it is cut short");
            let bare = name.strip_prefix("bert.").or(name.strip_prefix("roberta.")).unwrap_or(&name);
            entries.insert(bare.to_owned(), entry);
        }
        Ok(Self { file, start: 8 + length, entries })
    }

    /// By name, with matrices transposed, as multiplication reads them fastest.
    /// They share one block of memory, so large that the allocator gives it back to the system.
    pub fn load(&self, wanted: impl Fn(&str) -> bool) -> Result<HashMap<String, Tensor>> {
        let (mut values, mut places) = (Vec::<f32>::new(), Vec::new());
        for (name, entry) in self.entries.iter().filter(|(name, _)| wanted(name)) {
            let [from, to] = entry.data_offsets;
            let mut bytes = vec![0; (to - from) as usize];
            self.file.read_exact_at(&mut bytes, self.start + from)?;
            let tensor = entry.tensor(&bytes, &entry.shape)?;
            let tensor = if tensor.rank() == 2 { tensor.t()?.contiguous()? } else { tensor };
            places.push((name, values.len(), tensor.shape().clone()));
            values.extend_from_slice(&tensor.flatten_all()?.to_vec1()?);
        }
        let count = values.len();
        let all = Tensor::from_vec(values, count, &Device::Cpu)?;
        let view = |(name, start, shape): (&String, usize, candle_core::Shape)| {
            Ok((name.clone(), all.narrow(0, start, shape.elem_count())?.reshape(shape)?))
        };
        places.into_iter().map(view).collect()
    }

    /// Some rows of a table that is too large to hold.
    pub fn rows(&self, name: &str, rows: &[u32]) -> Result<Tensor> {
        let entry = self.entries.get(name).with_context(|| format!("it has no {name}"))?;
        let (&[height @ (1..), width], [from, to]) = (entry.shape.as_slice(), entry.data_offsets) else {
            bail!("{name} is no table");
        };
        let row_bytes = (to - from) as usize / height;
        let mut bytes = vec![0; rows.len() * row_bytes];
        for (bytes, &row) in bytes.chunks_mut(row_bytes.max(1)).zip(rows) {
            ensure!((row as usize) < height, "{name} has no row {row}");
            self.file.read_exact_at(bytes, self.start + from + u64::from(row) * row_bytes as u64)?;
        }
        entry.tensor(&bytes, &[rows.len(), width])
    }
}

impl Entry {
    fn tensor(&self, bytes: &[u8], shape: &[usize]) -> Result<Tensor> {
        let kind = match self.dtype.as_str() {
            "F32" => DType::F32,
            "F16" => DType::F16,
            "BF16" => DType::BF16,
            other => bail!("its weights are {other}, and not F32, F16 or BF16"),
        };
        let size = shape.iter().try_fold(kind.size_in_bytes(), |size, length| size.checked_mul(*length));
        ensure!(size == Some(bytes.len()), "a tensor's size does not fit its shape");
        Ok(Tensor::from_raw_buffer(bytes, kind, shape, &Device::Cpu)?.to_dtype(DType::F32)?)
    }
}

/// Tells models apart by samples from all over the file, which is quick enough for every start.
pub fn fingerprint(folder: &Path) -> Result<String> {
    let file = File::open(folder.join(WEIGHTS))?;
    let (size, mut samples) = (file.metadata()?.len(), [[0; 1024]; SAMPLES as usize]);
    for (sample, number) in samples.iter_mut().zip(0..) {
        file.read_at(sample, size / SAMPLES * number)?;
    }
    Ok(protocol::digest(samples.as_flattened())[..12].to_owned())
}
