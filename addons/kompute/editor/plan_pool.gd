@tool
extends RefCounted
## Shrinks the plan files of an export. Most of each is kernel code that others have too, which
## moves into one more file, the pool.

const Json := preload("../files/json.gd")
const Library := preload("../executors/baked/library.gd")
const PlanFile := preload("../executors/baked/plan_file.gd")


## The bytes to export, by path.
static func files_for(paths: PackedStringArray) -> Dictionary[String, PackedByteArray]:
	var files: Dictionary[String, PlanFile] = {}
	var uses: Dictionary[PackedByteArray, int] = {}
	for path in paths:
		files[path] = PlanFile.new(FileAccess.get_file_as_bytes(path))
		for name: String in files[path].manifest.blobs:
			var blob := files[path].blob(name)
			uses[blob] = uses.get(blob, 0) + 1
	var pooled: Dictionary[PackedByteArray, String] = {}
	var shared := {}
	for blob in uses:
		if uses[blob] > 1:
			pooled[blob] = str(pooled.size())
			shared[pooled[blob]] = blob
	var pool := _pack({"request": {"kind": "pool"}, "problems": {}, "plans": []}, shared, {})
	# With a name that follows its content, a patch or an add-on pack can bring a pool of its own.
	var pool_name := "pool-%s.kpplan" % PlanFile.digest(pool).hex_encode().left(16)
	var exported: Dictionary[String, PackedByteArray] = {Library.FOLDER.path_join(pool_name): pool}
	for path in files:
		var blobs := {}
		for name: String in files[path].manifest.blobs:
			blobs[name] = files[path].blob(name)
		exported[path] = _pack(files[path].manifest.merged({"pool": pool_name}), blobs, pooled)
	return exported


static func _pack(manifest: Dictionary, blobs: Dictionary, pooled: Dictionary) -> PackedByteArray:
	var places := {}
	var data := PackedByteArray()
	for name: String in blobs:
		places[name] = pooled.get(blobs[name], [data.size(), blobs[name].size()])
		if blobs[name] not in pooled:
			data.append_array(blobs[name])
	var whole: Dictionary = Json.with_integers(manifest.merged({"blobs": places}, true))
	var text := Json.stringify(whole).to_utf8_buffer()
	var body := PackedInt32Array([text.size()]).to_byte_array() + text + data
	var packed := body.compress(FileAccess.COMPRESSION_DEFLATE)
	var sizes := PackedInt32Array([PlanFile.VERSION, body.size()]).to_byte_array()
	return PlanFile.MAGIC.to_ascii_buffer() + sizes + PlanFile.digest(packed) + packed
