module.exports = async () => ({ status: 200, body: 'cart ' + require('./word') });
