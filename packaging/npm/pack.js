// Makes the npm package from commands that are already built. Run `npm install` in this folder first.
// Usage: node packaging/npm/pack.js OUT_FOLDER [SYSTEM=]BINARY...
// A SYSTEM is Node's name for one, such as linux-x64 or darwin-arm64, and this machine's by default.
/* global __dirname */

const { execFileSync, execSync } = require('node:child_process')
const fs = require('node:fs')
const { tmpdir } = require('node:os')
const { join, resolve } = require('node:path')
const process = require('node:process')

const { placeOf } = require('./lib/command.js')

const [out, ...binaries] = process.argv.slice(2)
if (binaries.length === 0) {
  process.stderr.write('Usage: node pack.js OUT_FOLDER [SYSTEM=]BINARY...\n')
  process.exit(2)
}

const root = join(__dirname, '..', '..')
const stage = fs.mkdtempSync(join(tmpdir(), 'npm-settee-'))
process.on('exit', () => fs.rmSync(stage, { recursive: true }))

const tsc = [require.resolve('typescript/bin/tsc'), '--project', __dirname, '--outDir', stage]
execFileSync(process.execPath, tsc, { stdio: 'inherit' })
for (const name of ['README.md', 'lib', 'package.json']) {
  fs.cpSync(join(__dirname, name), join(stage, name), { recursive: true })
}
for (const name of fs.readdirSync(root).filter((name) => name.startsWith('LICENSE-'))) {
  fs.cpSync(join(root, name), join(stage, name))
}
for (const word of binaries) {
  const [, system = `${process.platform}-${process.arch}`, path = word] = /^(\w+-\w+)=(.*)/s.exec(word) ?? []
  const place = join(stage, placeOf(system))
  fs.cpSync(path, place, { dereference: true })
  fs.chmodSync(place, 0o755)
}

fs.mkdirSync(out, { recursive: true })
const env = { ...process.env, npm_config_pack_destination: resolve(out) }
execSync('npm pack --loglevel warn', { cwd: stage, env, stdio: 'inherit' })
