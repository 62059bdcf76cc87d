// For this folder and tests/packages/node, from the checkout's root.

const js = require('@eslint/js')

module.exports = [js.configs.recommended, { files: ['packaging/**/*.js'], languageOptions: { sourceType: 'commonjs' } }]
